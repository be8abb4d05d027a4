"""Runs programs on this machine's card and on its virtual twin: gpu_check.py TABLE|--rehearse MEMBISECT..."""

from __future__ import annotations

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Dict

Result = Dict[str, Any]

MIB = 1 << 20
DEADLINE = time.monotonic() + 460
ROOT = Path(__file__).resolve().parent.parent
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "{gpus}"]

# A program, how Python starts it, and the packages that it needs beside torch.
PROGRAMS = [
    ("examples/cycled_loader.py", [], []),
    ("examples/length_buckets.py", TORCHRUN, []),
    ("gpu/bf16_encoder.py", [], []),
    ("gpu/growing_sizes.py", [], []),
    ("regressions/volume_segmentation.py", [], []),
    ("examples/main_rank_checkpoints.py", TORCHRUN, ["accelerate"]),
    ("examples/summed_losses.py", [], ["transformers"]),
    ("examples/returned_hidden_states.py", [], ["transformers", "accelerate"]),
]

is_rehearsal = sys.argv[1] == "--rehearse"
membisect = sys.argv[2:]
real = "--virtual" if is_rehearsal else "--real"
failures: list[str] = []


def ask(*arguments: str) -> Result:
    done = subprocess.run(
        [*membisect, "--json", *arguments], capture_output=True, text=True, cwd=ROOT / "workloads"
    )
    try:
        return dict(json.loads(done.stdout))
    except ValueError:
        return {"verdict": "failed", "reason": done.stderr.strip(), "findings": [], "peaks": {}}


def run(kind: str, environment: str, *command: str) -> Result:
    seconds = f"{max(1, min(90, DEADLINE - time.monotonic())):.0f}s"
    with tempfile.TemporaryDirectory() as state:
        result = ask(
            "run",
            environment,
            kind,
            "--no-diagnose",
            "--timeout",
            seconds,
            "--state",
            state,
            "--",
            "python",
            *command,
        )
    if result["verdict"] not in ("flat", "grows", "oom"):
        failures.append(f"{' '.join(command)} {kind}: {result['reason']}\n{result.get('log_tail') or ''}")
    return result


def gist(result: Result) -> str:
    kinds = [finding["kind"] for finding in result["findings"] if finding["metric"].startswith("cuda.")]
    return ", ".join([result["verdict"], *kinds[:1]])


def compared(measured: int | None, other: int | None) -> str:
    """Both in MiB, and the second's error."""
    if not measured or other is None:
        return f"{measured} | {other} | "
    return f"{measured / MIB:,.1f} | {other / MIB:,.1f} | {100 * (other - measured) / measured:+.1f}%"


def twin_rows(card: str, count: int) -> list[str]:
    rows = [
        "| Program | Real | Virtual | Allocated | virtual | error | Reserved | virtual | error |",
        "|---" * 9 + "|",
    ]
    for program, launcher, needs in PROGRAMS:
        absent = [name for name in needs if importlib.util.find_spec(name) is None]
        if absent:
            rows.append(f"| `{program}` | skipped: no {' or '.join(absent)} " + "| " * 8)
            continue
        environment = f"current,gpu={card},gpus={min(2, count) if launcher else 1}"
        with ThreadPoolExecutor() as pool:
            pair = [pool.submit(run, kind, environment, *launcher, program) for kind in (real, "--virtual")]
        on_card, twin = (each.result() for each in pair)
        peaks = [
            compared(on_card["peaks"].get(metric), twin["peaks"].get(metric))
            for metric in ("cuda.allocated", "cuda.reserved")
        ]
        rows.append(f"| `{program}` | {gist(on_card)} | {gist(twin)} | {' | '.join(peaks)} |")
        if gist(on_card) != gist(twin):
            failures.append(f"{program}: {gist(on_card)} on the card, but {gist(twin)} on its twin")
    return rows


def external_rows(card: str) -> tuple[list[str], Result]:
    def external(result: Result) -> Result:
        return next((each for each in result["findings"] if each["metric"] == "cuda.external"), {})

    leak = run(real, f"current,gpu={card}", "gpu/direct_allocation.py")
    with tempfile.NamedTemporaryFile("r") as account:
        start = run(real, f"current,gpu={card}", "gpu/nccl_start.py", account.name)
        by_cuda = int(account.read() or 0)
    rows = ["| `cuda.external` on the real card | Expected | Measured | Error |", "|---" * 4 + "|"]
    # A rise of under 16 MiB is no finding.
    for name, expected, measured, slack in (
        ("a `cudaMalloc` leak, a step", 8 * MIB, external(leak).get("bytes_per_step") or 0, MIB // 2),
        (
            "NCCL's start, against `cudaMemGetInfo`",
            by_cuda,
            external(start).get("bytes", 0),
            max(16 * MIB, by_cuda // 10),
        ),
    ):
        rows.append(f"| {name} | {compared(expected, measured)} |")
        if abs(measured - expected) > slack:
            failures.append(f"{name}: expected {expected} bytes, measured {measured}")
    return rows, leak


def replay_rows(card: str, count: int) -> list[str]:
    rows = ["| Recorded on the real card | Allocated | replay | error |", "|---" * 4 + "|"]
    if shutil.which("g++") is None:
        return [*rows, "| skipped: no g++ | | | |"]
    for program, launcher in (("gpu/bf16_encoder.py", []), ("examples/length_buckets.py", TORCHRUN)):
        environment = f"current,gpu={card},gpus={min(2, count) if launcher else 1}"
        with tempfile.TemporaryDirectory() as state:
            options = [real, "--steps", "8", "--timeout", "60s", "--state", state, "-o", f"{state}/recording"]
            result = ask("record", environment, *options, "--", "python", *launcher, program)
        replay = result.get("replay") or {}
        peak = (replay.get("metrics") or [{}])[0].get("peak", {})
        rows.append(f"| `{program}` | {compared(peak.get('original'), peak.get('replay'))} |")
        if not replay.get("matches"):
            failures.append(f"the replay of {program}: {replay or result}")
    return rows


def main() -> None:
    found = [
        check["detail"]
        for check in ask("doctor", "--offline").get("checks", [])
        if check["name"] == "gpu" and check["ok"]
    ]
    cards = (
        ["a100", "a100"] if is_rehearsal else [detail[len("gpu=") : detail.index(":")] for detail in found]
    )
    if not cards:
        sys.exit("This machine has no card; see membisect doctor, or try ci/gpu-check --rehearse.")
    externals, sample = external_rows(cards[0])
    replays = replay_rows(cards[0], cards.count(cards[0]))
    twins = twin_rows(cards[0], cards.count(cards[0]))
    versions = [f"{name} {library['version']}" for name, library in sample.get("mapped", {}).items()]
    torch = sample.get("environment", {}).get("packages", {}).get("torch")
    title = (
        "A REHEARSAL, in which both sides are virtual"
        if is_rehearsal
        else sample.get("devices", [{}])[0].get("name")
    )
    table = "\n".join(
        [
            f"{title}; torch {torch}, {', '.join(versions)}. Peaks, in MiB.",
            "",
            *twins,
            "",
            *externals,
            "",
            *replays,
            "",
        ]
    )
    print(table)
    if not is_rehearsal:
        Path(sys.argv[1]).write_text(table)
    if failures:
        sys.exit("\n".join(["These failed:", *failures]))


main()
