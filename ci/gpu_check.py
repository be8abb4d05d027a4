"""Runs programs on this machine's GPU and on its virtual twin: gpu_check.py TABLE|--rehearse MEMBISECT..."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Dict

Result = Dict[str, Any]

MIB = 1 << 20
ROOT = Path(__file__).resolve().parent.parent
TORCHRUN = "-m torch.distributed.run --standalone --nproc-per-node {gpus} "

# What Python is started with, and the packages that it needs beside torch.
PROGRAMS = [
    ("examples/cycled_loader.py", []),
    ("examples/cycled_loader.py --cured", []),
    (TORCHRUN + "examples/length_buckets.py", []),
    (TORCHRUN + "examples/length_buckets.py --longest 65536", []),
    ("gpu/bf16_encoder.py", []),
    ("gpu/growing_sizes.py", []),
    ("gpu/pinned_batches.py", []),
    ("regressions/volume_segmentation.py", []),
    (TORCHRUN + "examples/main_rank_checkpoints.py", ["accelerate"]),
    ("examples/summed_losses.py", ["transformers"]),
    ("examples/returned_hidden_states.py", ["transformers", "accelerate"]),
]

is_rehearsal = sys.argv[1] == "--rehearse"
membisect = sys.argv[2:]
real = "--virtual" if is_rehearsal else "--real"
deadline = time.monotonic() + (3600 if is_rehearsal else 460)
pool = ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2))
gpus: list[str] = []
failures: list[str] = []
results: dict[str, Result] = {}


def ask(options: list[str], program: str = "") -> Result:
    began = time.monotonic()
    command = [*options, "--", "python", *program.split()] if program else options
    with tempfile.TemporaryDirectory() as state, subprocess.Popen(
        [*membisect, "--json", "--state", state, *(word.replace("STATE", state) for word in command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT / "workloads",
        env={**os.environ, "OMP_NUM_THREADS": "2"},
    ) as process:
        try:
            output, progress = process.communicate(timeout=max(1, deadline - began))
        except subprocess.TimeoutExpired:
            process.terminate()
            output, progress = process.communicate()
    try:
        result = dict(json.loads(output))
    except ValueError:
        result = {"verdict": "failed", "reason": progress.strip(), "findings": [], "peaks": {}}
    results[" ".join(command)] = {**result, "progress": progress}
    print(f"{time.monotonic() - began:4.0f} s  {' '.join(command)}", file=sys.stderr, flush=True)
    return result


def environment(program: str = "") -> str:
    count = min(2, gpus.count(gpus[0])) if program.startswith(TORCHRUN) else 1
    return f"current,gpu={gpus[0]},gpus={count}"


def name_of(program: str) -> str:
    return f"`{program.replace(TORCHRUN, '').split('/')[-1]}`"


def run(kind: str, program: str, *options: str) -> Result:
    result = ask(["run", environment(program), kind, *options], program)
    if result["verdict"] not in ("flat", "grows", "oom"):
        failures.append(f"{program} {kind}: {result['reason']}\n{result.get('log_tail') or ''}")
    return result


def gist(result: Result) -> str:
    """The verdict, and the kind and line of the first finding on the GPU."""
    on_gpu = [finding for finding in result["findings"] if finding["metric"].startswith("cuda.")]
    parts = [result["verdict"]]
    for finding in on_gpu[:1]:
        parts.append(finding["kind"] + (f" at {finding['site'].split(':')[-1]}" if finding["site"] else ""))
    return ", ".join(parts)


def compared(measured: int | None, other: int | None) -> str:
    """Both in MiB, and the second's error."""
    if not measured or other is None:
        return f"{measured} | {other} | "
    return f"{measured / MIB:,.1f} | {other / MIB:,.1f} | {100 * (other - measured) / measured:+.1f}%"


def table(*headings: str) -> list[str]:
    return [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]


def absent(needs: list[str]) -> str:
    return " or ".join(name for name in needs if importlib.util.find_spec(name) is None)


def start_programs(kind: str) -> dict[str, Future[Result]]:
    return {program: pool.submit(run, kind, program) for program, needs in PROGRAMS if not absent(needs)}


def twin_rows(on_gpus: dict[str, Future[Result]], twins: dict[str, Future[Result]]) -> list[str]:
    rows = table(
        "Program", "Real", "Virtual", "Allocated", "virtual", "error", "Reserved", "virtual", "error"
    )
    for program, needs in PROGRAMS:
        if absent(needs):
            rows.append(f"| {name_of(program)} | skipped: no {absent(needs)} " + "| " * 8)
            continue
        on_gpu, twin = on_gpus[program].result(), twins[program].result()
        peaks = [
            compared(on_gpu["peaks"].get(metric), twin["peaks"].get(metric))
            for metric in ("cuda.allocated", "cuda.reserved")
        ]
        agrees = gist(on_gpu) == gist(twin)
        cells = [name_of(program), gist(on_gpu), "the same" if agrees else gist(twin), *peaks]
        rows.append(f"| {' | '.join(cells)} |")
        if not agrees:
            failures.append(f"{program}: {gist(on_gpu)} on the GPU, but {gist(twin)} on its twin")
    return rows


def external_rows() -> tuple[list[str], Result]:
    """These need the GPU to themselves, since cudaMemGetInfo counts all processes."""

    def external(result: Result) -> Result:
        return next((each for each in result["findings"] if each["metric"] == "cuda.external"), {})

    leak = run(real, "gpu/direct_allocation.py", "--no-diagnose")
    with tempfile.NamedTemporaryFile("r") as account:
        start = run(real, f"gpu/nccl_start.py {account.name}", "--no-diagnose")
        by_cuda = int(account.read() or 0)
    rows = table("`cuda.external` on the real GPU", "Expected", "Measured", "Error")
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


def replay_row(program: str) -> str:
    if shutil.which("g++") is None:
        return f"| {name_of(program)} | skipped: no g++ | | |"
    result = ask(["record", environment(program), real, "--steps", "8", "-o", "STATE/recording"], program)
    replay = result.get("replay") or {}
    peak = (replay.get("metrics") or [{}])[0].get("peak", {})
    if not replay.get("matches"):
        failures.append(f"the replay of {program}: {replay or result}")
    return f"| {name_of(program)} | {compared(peak.get('original'), peak.get('replay'))} |"


def bisect_row(good: str, bad: str, program: str, culprit: str | None) -> str:
    ends = ["--good", f"{environment()},{good}", "--bad", f"{environment()},{bad}"]
    result = ask(["bisect", *ends, real, "--no-reduce"], program)
    named = [each["factor"] for each in result.get("culprits", [])]
    answer = ", ".join(f"`{word}`" for word in [result.get("outcome"), *named])
    if named != ([culprit] if culprit else []) or (not culprit and result.get("outcome") != "workload"):
        failures.append(f"the bisect of {program}: {answer}, because {result['reason']}")
    question = f"bisect of {name_of(program)} from `{good}` to `{bad}`"
    return f"| {question} | {answer}, in {result.get('trials')} trials |"


def reduce_row(program: str) -> str:
    result = ask(["reduce", "--bad", environment(), real, "--reduce-budget", "100s"], program)
    is_reduced = result.get("verified_bad") and result["lines_after"] < result["lines_before"]
    if not is_reduced:
        failures.append(f"the reduction of {program}: {result}")
    answer = f"{result.get('lines_before')} lines to {result.get('lines_after')}"
    return f"| `reduce` of {name_of(program)} | {answer}, {'verified' if is_reduced else 'failed'} |"


def title(sample: Result) -> str:
    gpu = (sample.get("devices") or [{}])[0].get("name")
    versions = [f"{name} {library['version']}" for name, library in sample.get("mapped", {}).items()]
    torch = sample.get("environment", {}).get("packages", {}).get("torch")
    machine = "A REHEARSAL, in which both sides are virtual" if is_rehearsal else gpu
    return f"{machine}; torch {torch}, {', '.join(versions)}. Peaks, in MiB."


def find_gpus() -> list[str]:
    if is_rehearsal:
        return ["a100", "a100"]
    checks = ask(["doctor", "--offline"]).get("checks", [])
    details = [check["detail"] for check in checks if check["name"] == "gpu" and check["ok"]]
    return [detail[len("gpu=") : detail.index(":")] for detail in details]


def main() -> None:
    gpus.extend(find_gpus())
    if not gpus:
        sys.exit("This machine has no GPU; see membisect doctor, or try ci/gpu-check --rehearse.")
    twins = start_programs("--virtual")
    externals, sample = external_rows()
    answers = [
        pool.submit(reduce_row, "examples/cycled_loader.py"),
        pool.submit(
            bisect_row,
            "allocator=expandable_segments:True",
            "allocator=expandable_segments:False",
            "gpu/growing_sizes.py",
            "allocator",
        ),
        pool.submit(bisect_row, "env.UNUSED=1", "env.UNUSED=2", "examples/cycled_loader.py", None),
    ]
    replays = [
        pool.submit(replay_row, program)
        for program in ("gpu/bf16_encoder.py", TORCHRUN + "examples/length_buckets.py")
    ]
    sections = [
        [title(sample)],
        twin_rows(start_programs(real), twins),
        externals,
        [*table("Recorded on the real GPU", "Allocated", "replay", "error"), *map(Future.result, replays)],
        [*table("On the real GPU", "Answer"), *map(Future.result, answers)],
    ]
    text = "\n\n".join("\n".join(rows) for rows in sections) + "\n"
    print(text)
    if not is_rehearsal:
        Path(sys.argv[1]).write_text(text)
        Path(sys.argv[1]).with_suffix(".json").write_text(json.dumps(results, indent=1))
    if failures:
        sys.exit("\n".join(["These failed:", *failures]))


main()
