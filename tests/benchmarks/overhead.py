"""What each tool adds to a training loop: overhead.py MEMBISECT ENV [PAIRS]

A bare run and a watched one take turns on one core, five steps at a time, so that both meet the same machine.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

membisect_run = [str(Path(sys.argv[1]).resolve()), "run", sys.argv[2], "--no-diagnose"]
LOOP = "for _ in range(100): pass"
pairs = int(sys.argv[3]) if len(sys.argv) > 3 else 7
program = str(Path(__file__).resolve().with_name("small_transformer.py"))


def under_membisect(outside):
    return [*membisect_run, "--keep-writes", outside, "--", "python"]


def seconds_for_isolation(work):
    """How much longer a trial of an empty program takes than the same trial with --in-place, in pairs."""

    def timed(*options):
        started = time.monotonic()
        subprocess.run(
            [*membisect_run, *options, "--", "python", "-c", LOOP], cwd=work, capture_output=True, check=True
        )
        return time.monotonic() - started

    return sorted(timed() - timed("--in-place") for _ in range(21))


def environments_python(work, outside):
    code = "import sys; open(sys.argv[1], 'w').write(sys.executable)"
    subprocess.run([*under_membisect(outside), "-c", code, outside / "python"], cwd=work, capture_output=True)
    return (outside / "python").read_text()


def run_pair(tool, python, work, outside):
    """The seconds of the bare loop and of the watched one."""
    launches = {"bare": [python], tool: under_membisect(outside) if tool == "membisect" else [python]}
    turns = [outside / "first", outside / "second"]
    runs = [
        subprocess.Popen(
            [*launch, program, name, outside / name, *order],
            cwd=work,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for (name, launch), order in zip(launches.items(), (turns, turns[::-1]))
    ]
    try:
        if any(run.wait(timeout=300) != 0 for run in runs):
            sys.exit(f"the pair with {tool} failed")
    finally:
        for run in runs:
            run.terminate()
    return [float((outside / name).read_text()) for name in launches]


with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as folder:
    outside = Path(folder)
    python = environments_python(work, outside)
    os.mkfifo(outside / "first")
    os.mkfifo(outside / "second")
    print("| Tool | Pairs | Added to the loop, median | Range |\n|---|---|---|---|")
    bare = []
    for tool in ("membisect", "memray", "tracemalloc", "torch.profiler"):
        times = [run_pair(tool, python, work, outside) for _ in range(pairs if tool == "membisect" else 3)]
        bare += [alone for alone, _ in times]
        added = sorted(100 * (watched / alone - 1) for alone, watched in times)
        spread = f"{added[0]:.1f} to {added[-1]:.1f}%"
        print(f"| {tool} | {len(added)} | {statistics.median(added):.1f}% | {spread} |", flush=True)
    print(f"The bare loop takes {statistics.median(bare):.2f} s.")
    for way, refuses_overlays in (("overlays", ""), ("copy before write", "1")):
        os.environ["MEMBISECT_NO_OVERLAY"] = refuses_overlays
        added = [1000 * seconds for seconds in seconds_for_isolation(work)]
        print(
            f"Isolation by {way} adds {statistics.median(added):.0f} ms ({added[0]:.0f} to {added[-1]:.0f})."
        )
