"""What each tool adds to a training loop: overhead.py MEMBISECT ENV [ROUNDS [TOOL...]]

Each measured run lies between two bare ones and is compared with their mean, which cancels drift.
"""

import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

membisect, environment = str(Path(sys.argv[1]).resolve()), sys.argv[2]
rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 20
tools = sys.argv[4:] or ["membisect", "memray", "tracemalloc", "torch.profiler"]
program = str(Path(__file__).resolve().with_name("small_transformer.py"))


def run(tool, python):
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as results:
        output = Path(results, "seconds")
        launch = (
            [membisect, "run", environment, "--no-diagnose", "--", "python"]
            if tool == "membisect"
            else [python]
        )
        subprocess.run([*launch, program, tool, str(output)], cwd=work, check=True, capture_output=True)
        seconds, python = output.read_text().splitlines()
    return float(seconds), python


_, python = run("membisect", None)
bare = [run("bare", python)[0]]
print("| Tool | Runs | Added to the loop, median | 95% interval |\n|---|---|---|---|")
for tool in tools:
    added = []
    for _ in range(rounds if tool == "membisect" else max(3, rounds // 6)):
        seconds = run(tool, python)[0]
        bare.append(run("bare", python)[0])
        added.append(100 * (seconds / statistics.mean(bare[-2:]) - 1))
    medians = sorted(statistics.median(random.choices(added, k=len(added))) for _ in range(2000))
    interval = f"{medians[50]:.1f} to {medians[-50]:.1f}%"
    print(f"| {tool} | {len(added)} | {statistics.median(added):.1f}% | {interval} |", flush=True)
print(f"The bare loop takes {statistics.median(bare):.2f} s.")
