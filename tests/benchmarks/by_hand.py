"""Bisects the public regressions in two ways: by_hand.py MEMBISECT FOLDER [long] [hand|membisect] [CASE...].

By hand, each step is a fresh uv environment and a whole run, which is bad if its peak RSS is nearer to the
bad end's. The factors are changed one at a time until a run is bad, and then its releases are halved.

Cold, each way starts with empty caches in FOLDER, which its cases then share. Warm, it has what it left
there, but no stored trial. Each way needs 30 GB. The last column holds only where nothing overlaps,
as under `taskset -c 0`.

With `long`, four of the programs are then made to run for over two minutes, and bisected with warm caches.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UV = ROOT / "build/tools/bin/uv"
PYTHON = "/usr/bin/python3"

# The program, what both environments have, the good and bad release of each factor, and the right answer.
CASES = [
    ("priority_sampling", "", {"tqdm": "4.66.1 4.67.1", "numpy": "2.2.1 2.3.1"}, "numpy 2.2.6 2.3.0"),
    ("rendered_text", "", {"numpy": "1.24.4 1.26.4", "pillow": "9.3.0 10.1.0"}, "pillow 9.5.0 10.0.0"),
    ("checkpointed_blocks", "numpy==1.26.4", {"torch": "2.0.0 2.5.1"}, "torch 2.0.1 2.1.0"),
    ("attention_dropout", "numpy==1.26.4", {"torch": "2.3.1 2.5.1"}, "torch 2.4.1 2.5.0"),
    # Conda's 2.5.1 has this one already, through a patch.
    ("frequent_saves", "numpy==1.26.4", {"torch": "2.3.1 2.6.0"}, "torch 2.5.1 2.6.0"),
    (
        "partial_epochs",
        "numpy==1.26.4",
        {"torch": "2.4.1 2.5.1", "accelerate": "0.14.0 1.3.0", "tqdm": "4.66.1 4.67.1"},
        "accelerate 0.16.0 0.17.0",
    ),
    (
        "long_context",
        "numpy==1.26.4 torch==2.1.2",
        {"transformers": "4.36.2 4.38.2"},
        "transformers 4.37.2 4.38.0",
    ),
    (
        "eval_workers",
        "numpy==1.26.4 torch==2.5.1 accelerate==1.7.0",
        {"transformers": "4.55.4 4.53.3"},
        "transformers 4.55.0 4.54.1",
    ),
]

# The edits that make a program's steps heavier, and more.
LONG = {
    "priority_sampling": {"draw(64)": "draw(200_000)", '"STEPS", 500': '"STEPS", 3400'},
    "rendered_text": {'"STEPS", 12000': '"STEPS", 170_000'},
    "partial_epochs": {
        "(256, 64), nn.ReLU(), nn.Linear(64, 10)": "(256, 65536), nn.ReLU(), nn.Linear(65536, 10)",
        '"STEPS", 40': '"STEPS", 400',
    },
    "eval_workers": {
        "Points(512)": "Points(65536)",
        "max_steps=STEPS,": "max_steps=68, gradient_accumulation_steps=2048,",
    },
}


def write_program(name, folder, is_long):
    source = (ROOT / f"workloads/regressions/{name}.py").read_text()
    for short, long in LONG[name].items() if is_long else ():
        assert short in source
        source = source.replace(short, long)
    (folder / "job").mkdir(exist_ok=True)
    (folder / "job" / f"{name}.py").write_text(source)
    return folder / "job" / f"{name}.py"


def pins(common, point):
    return [*common.split(), *(f"{name}=={version}" for name, version in point.items())]


def ends(factors):
    return [{name: both.split()[side] for name, both in factors.items()} for side in (0, 1)]


def releases(package, good, bad):
    """From the good one to the bad one. The time of this is not counted."""
    command = [UV.with_name("pip"), "index", "versions", package]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    known = listed.split("Available versions: ")[1].splitlines()[0].split(", ")
    if known.index(good) > known.index(bad):
        known.reverse()
    return known[known.index(good) : known.index(bad) + 1]


class ByHand:
    def __init__(self, folder, program, common):
        self.venv, self.program, self.common = folder / "venv", program, common
        self.trials = self.installing = self.running = 0

    def peak_rss(self, point):
        """As /usr/bin/time gives it; nothing if the release does not install or run."""
        self.trials += 1
        started = time.monotonic()
        subprocess.run([UV, "venv", "-q", "--clear", "--python", PYTHON, self.venv], check=True)
        # Some releases of torch import setuptools without asking for it, as a person would soon find out.
        wanted = ["setuptools<81", *pins(self.common, point)]
        install = subprocess.run([UV, "pip", "install", "-q", "-p", self.venv, *wanted])
        installed = time.monotonic()
        self.installing += installed - started
        if install.returncode != 0:
            return None
        command = [self.venv / "bin/python", self.program]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - installed
        self.running += seconds
        print(f"  {point}: {usage.ru_maxrss >> 10} MiB, {seconds:.0f} s, status {status}", file=sys.stderr)
        return None if status else usage.ru_maxrss

    def search(self, factors):
        good, bad = ends(factors)
        low, high = self.peak_rss(good), self.peak_rss(bad)
        if not low or not high or high <= low:
            return "none: the bad end's peak is no higher"

        def is_bad(point):
            peak = high if point == bad else self.peak_rss(point)
            return peak and peak > (low + high) / 2

        factor = next((name for name in factors if is_bad({**good, name: bad[name]})), None)
        if factor is None:
            return "none: no factor is bad alone"
        left = releases(factor, good[factor], bad[factor])
        while len(left) > 2:
            middle = len(left) // 2
            result = is_bad({**good, factor: left[middle]})
            if result is None:
                del left[middle]
            else:
                left = left[: middle + 1] if result else left[middle:]
        return f"{factor} {left[0]} {left[1]}"


def by_hand(_, folder, program, common, factors):
    way = ByHand(folder, program, common)
    return way.search(factors), way.trials, way.installing + way.running, way.installing, way.running


def by_membisect(membisect, folder, program, common, factors):
    """It is asked only for what the other way gives: no line, newest release, cure or reproducer."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        timed = Path(scratch, "uv")
        timed.write_text(f'#!/bin/bash\nTIMEFORMAT=%R\n{{ time "{UV}" "$@" 2>&3; }} 3>&2 2>>"$0.seconds"\n')
        timed.chmod(0o755)
        good, bad = (",".join(["python=3.11", *pins(common, end)]) for end in ends(factors))
        command = [membisect, "--json", "--state", scratch + "/state", "--good", good, "--bad", bad]
        command += ["--no-diagnose", "--no-newest", "--no-cure", "--no-reduce", "--", "python", program.name]
        path = f"{scratch}:{Path(PYTHON).parent}:{os.environ['PATH']}"
        started = time.monotonic()
        ran = subprocess.run(
            command, stdout=subprocess.PIPE, cwd=program.parent, env={**os.environ, "PATH": path}
        )
        seconds = time.monotonic() - started
        result = json.loads(ran.stdout)
        installing = sum(map(float, Path(scratch, "uv.seconds").read_text().split()))
        (running,) = (
            sqlite3.connect(scratch + "/state/results.db")
            .execute("SELECT sum(seconds) FROM trials")
            .fetchone()
        )
    answer = "; ".join(f"{each['factor']} {each['good']} {each['bad']}" for each in result["culprits"])
    return answer or "none: " + result["outcome"], result["trials"], seconds, installing, running


def main(membisect, folder, *chosen):
    ways = {"hand": by_hand, "membisect": by_membisect}
    cases = [case for case in CASES if case[0] in chosen] or CASES
    passes = {"cold": cases, "warm": cases}
    if "long" in chosen:
        passes["warm, long"] = [case for case in cases if case[0] in LONG]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("FONT", "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")
    print(
        "| Way | Caches | Program | Answer | Trials | Seconds | in uv | in the workload | Else, ms a trial |"
    )
    print("|---" * 9 + "|")
    for way in [name for name in ways if name in chosen] or ways:
        own = Path(tempfile.mkdtemp(dir=folder)).resolve()
        os.environ.update(UV_CACHE_DIR=str(own / "uv"), MEMBISECT_CACHE=str(own / "cache"))
        for caches, some in passes.items():
            for name, common, factors, truth in some:
                program = write_program(name, own, caches.endswith("long"))
                answer, trials, seconds, installing, running = ways[way](
                    Path(membisect).resolve(), own, program, common, factors
                )
                cells = [way, caches, name, "right" if answer == truth else answer, str(trials)]
                cells += [f"{each:.1f}" for each in (seconds, installing, running)]
                cells.append(f"{1000 * (seconds - installing - running) / trials:.0f}")
                print(f"| {' | '.join(cells)} |", flush=True)
        shutil.rmtree(own)


if __name__ == "__main__":
    main(*sys.argv[1:])
