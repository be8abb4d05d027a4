"""What the three parts share: the GPU, the deadline, the archive, and running programs."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict

from archive import Archive

Result = Dict[str, Any]

MIB = 1 << 20
WORKLOADS = Path(__file__).resolve().parents[2] / "workloads"
PROGRAMS = Path(__file__).resolve().parent / "programs"
SECONDS = 460


class Session:
    def __init__(self, part: str, folder: Path, membisect: list[str]) -> None:
        self.part = part
        self.began = time.monotonic()
        self.archive = Archive(folder / "gpu-check.zip", part)
        self.membisect = membisect
        self.failures: list[str] = []
        self.checks = self.ask("doctor", ["doctor", "--offline"]).get("checks", [])
        details = [check["detail"] for check in self.checks if check["name"] == "gpu" and check["ok"]]
        self.gpus = [detail[len("gpu=") : detail.index(":")] for detail in details]
        if not self.gpus:
            sys.exit("This machine has no GPU that can be used; see doctor's answer in gpu-check.zip.")
        self.is_rehearsal = self.gpus[0].endswith("test-driver")

    def keep(self, name: str, content: str | bytes) -> None:
        if not self.archive.add(name, content):
            self.failures.append(f"{name}: the archive has no room for it")

    def expect(self, holds: object, otherwise: str) -> None:
        if not holds:
            self.failures.append(otherwise)

    def execute(self, name: str, command: list[str], **variables: str) -> tuple[int, str, str]:
        """Its exit code and its two outputs. It is stopped at the deadline."""
        began = time.monotonic()
        left = self.began + SECONDS - began
        if left < 1:
            self.failures.append(f"{name}: there was no time left to run it")
            return 124, "", "not run"
        try:
            process = subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                cwd=WORKLOADS,
                env={**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", **variables},
                start_new_session=True,
            )
        except FileNotFoundError as error:
            return 127, "", str(error)
        try:
            output, errors = process.communicate(timeout=left)
        except subprocess.TimeoutExpired:
            self.failures.append(f"{name}: it was stopped at the deadline")
            os.killpg(process.pid, signal.SIGKILL)
            output, errors = process.communicate()
        print(f"{time.monotonic() - began:4.0f} s  {name}", file=sys.stderr, flush=True)
        return process.returncode, output, errors

    def measure(self, name: str, program: str, *arguments: str) -> list[Result]:
        """Runs one of the measuring programs, which print a line of JSON for each thing that they find."""
        code, output, errors = self.execute(name, [sys.executable, str(PROGRAMS / program), *arguments])
        lines = [line for line in output.splitlines() if line.startswith("{")]
        self.keep(f"{name}.jsonl", "\n".join(lines))
        self.expect(code == 0 and lines, f"{name}: exit code {code}\n{errors[-2000:]}")
        return [json.loads(line) for line in lines]

    def ask(self, name: str, options: list[str], program: str = "") -> Result:
        """Runs membisect, and keeps its answer and the series of each of its trials."""
        command = [*options, "--", "python", *program.split()] if program else options
        with tempfile.TemporaryDirectory() as state:
            words = [word.replace("STATE", state) for word in command]
            _, output, progress = self.execute(name, [*self.membisect, "--json", "--state", state, *words])
            if Path(state, "results.db").exists():
                with contextlib.closing(sqlite3.connect(Path(state, "results.db"))) as database:
                    for number, series in database.execute("SELECT id, CAST(series AS BLOB) FROM trials"):
                        self.keep(f"{name}/series-{number}.tsv", series)
        try:
            result = dict(json.loads(output))
        except ValueError:
            result = {"verdict": "failed", "reason": progress.strip(), "findings": [], "peaks": {}}
        self.keep(f"{name}/result.json", json.dumps({**result, "progress": progress}))
        return result

    def environment(self, gpu: str = "", count: int = 1) -> str:
        return f"current,gpu={gpu or self.gpus[0]},gpus={count}"

    def run(self, name: str, program: str, *options: str, items: str = "") -> Result:
        return self.ask(name, ["run", self.environment() + items, "--real", *options], program)

    def finish(self) -> None:
        seconds = round(time.monotonic() - self.began)
        self.keep("summary.json", json.dumps({"seconds": seconds, "failures": self.failures}, indent=1))
        if self.failures:
            sys.exit("\n".join([f"These failed in the part '{self.part}':", *self.failures]))
        where = "the TEST DRIVER, which is no GPU" if self.is_rehearsal else f"the {self.gpus[0]}"
        print(f"The part '{self.part}' passed on {where} in {seconds} s.")
        print(f"{self.archive.path} has {self.archive.path.stat().st_size / MIB:.1f} MiB.")
