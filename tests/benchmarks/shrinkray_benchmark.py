"""Reduces fit_linear.py's project with Shrink Ray or membisect, and prints each new size with its times.

shrinkray_benchmark.py SECONDS [SHRINKRAY]. Without the path of Shrink Ray, it runs membisect.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"


def environment(folder, numpy):
    uv = BUILD / "tools/bin/uv"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "-p", folder, numpy], check=True)
    return folder


def processor_seconds(pid):
    """Of a process, those that it has waited for, and those that still run."""
    with contextlib.suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        below = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(processor_seconds, below))
    return 0


def program_in(files):
    texts = (file.read_text(errors="replace").split("end of measuring code ---")[-1] for file in files)
    return [
        line for text in texts for line in text.splitlines() if line.strip() and "measure_step" not in line
    ]


def watch(command, folder, files, seconds, restarts=False):
    """Shrink Ray has a race between a project's files. Started again, it carries on from them."""
    started, size, used, before, lines = time.monotonic(), None, 0, 0, []
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while time.monotonic() - started < seconds:
        if process.poll() and restarts:
            print(f"it exited with {process.returncode}, and starts again")
            before, process = used, subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        elif process.returncode is not None:
            break
        used = max(used, before + processor_seconds(process.pid))
        with contextlib.suppress(OSError):
            lines = program_in(files()) or lines
        if lines and size != (size := (len(lines), len("\n".join(lines)))):
            print(
                f"{time.monotonic() - started:.0f} s, {used:.0f} s of CPU: {size[0]} lines, {size[1]} bytes"
            )
        time.sleep(0.5)
    print(
        f"ended after {time.monotonic() - started:.0f} s, {used:.0f} s of CPU, at a load of {os.getloadavg()}"
    )
    process.terminate()
    process.wait()
    print("\n".join(lines))


def main(seconds, shrinkray=None):
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        top = Path(name)
        project = top / "project"
        shutil.copytree(
            HERE / "project", project, ignore=shutil.ignore_patterns("train_*", "resid*", "*.json")
        )
        data = (top if shrinkray else project) / "data"
        data.mkdir()
        rows = (f"{row % 7},{row % 11},{row % 5},{row % 3},{row % 10}\n" for row in range(2000))
        (data / "readings.csv").write_text("heat,load,noise,speed,state\n" + "".join(rows))
        bad, good = environment(top / "bad", "numpy==2.3.1"), environment(top / "good", "numpy==2.2.6")
        if not shrinkray:
            command = [
                BUILD / "bin/membisect",
                "reduce",
                "--good",
                good,
                "--bad",
                bad,
                "--out",
                top / "bundle",
            ]
            command += ["--reduce-budget", seconds, "--", "python", "fit_linear.py"]
            return watch(command, project, lambda: top.glob("bundle/repro.py"), float(seconds))
        test = [sys.executable, HERE / "shrinkray_test.py", BUILD / "lib/membisect/supervisor"]
        test += [bad / "bin/python", good / "bin/python", data]
        command = [shrinkray, "--ui=basic", "--input-type=arg", "--timeout=60", "--no-history", "--no-llm"]
        command += [f"--parallelism={len(os.sched_getaffinity(0))}", shlex.join(map(str, test)), project]
        return watch(command, top, lambda: project.rglob("*.py"), float(seconds), restarts=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
