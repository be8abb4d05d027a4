"""The first part: how the driver behaves, and whether each command works on it."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile

from session import MIB, PROGRAMS, Result, Session


def describe_machine(session: Session) -> None:
    session.keep("library-path.txt", os.environ.get("LD_LIBRARY_PATH", ""))
    in_namespace = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    for name, command in (
        ("ldconfig", ["/sbin/ldconfig", "-p"]),
        ("nvidia-smi", ["nvidia-smi", "-q"]),
        ("nvml-in-namespace", [*in_namespace, sys.executable, str(PROGRAMS / "nvml_timing.py"), "idle"]),
    ):
        # A machine may lack any of these, which is a fact too.
        session.keep(f"{name}.txt", "".join(session.execute(name, command)[1:]))
    session.measure("driver-facts", "driver_facts.py")
    session.measure("nvml-timing", "nvml_timing.py", "idle", "busy", "shared")


def external_in(result: Result) -> Result:
    return next((each for each in result["findings"] if each["metric"] == "cuda.external"), {})


def check_external_memory(session: Session) -> None:
    result = session.run("direct_allocation", "gpu/direct_allocation.py")
    leak = external_in(result)
    session.expect(
        abs((leak.get("bytes_per_step") or 0) - 8 * MIB) <= MIB // 2 and "cudaMalloc" in (leak["code"] or ""),
        f"a cudaMalloc leak of 8 MiB a step was not found at its line: {leak or result['reason']}",
    )
    with tempfile.NamedTemporaryFile("r") as account:
        options = ("--no-diagnose", "--keep-writes", account.name)
        start = session.run("nccl_start", f"gpu/nccl_start.py {account.name}", *options)
        by_cuda = account.read()
    measured = external_in(start).get("bytes", 0)
    # A rise of under 16 MiB is no finding.
    session.expect(
        by_cuda and abs(measured - int(by_cuda)) <= max(16 * MIB, int(by_cuda) // 10),
        f"NCCL's start took {by_cuda.strip()} bytes by CUDA, but {measured} by NVML: {start['reason']}",
    )


def check_bisect(session: Session) -> None:
    good, bad = (f"{session.environment()},allocator=expandable_segments:{on}" for on in (True, False))
    options = ["bisect", "--good", good, "--bad", bad, "--real", "--no-reduce", "--no-diagnose"]
    result = session.ask("bisect", options, "gpu/growing_sizes.py")
    culprits = [each["factor"] for each in result.get("culprits", [])]
    session.expect(culprits == ["allocator"], f"the bisect blamed {culprits}: {result['reason']}")


def check_reducer(session: Session) -> None:
    options = [
        "reduce",
        "--bad",
        session.environment(),
        "--real",
        "--reduce-budget",
        "45s",
        "--out",
        "STATE/out",
    ]
    result = session.ask("reduce", options, "examples/cycled_loader.py")
    session.expect(
        result.get("verified_bad") and result["lines_after"] < result["lines_before"],
        f"the reducer gave no smaller reproducer: {result.get('reproducer') or result['reason']}",
    )


def check_replay(session: Session) -> None:
    if shutil.which("g++") is None:
        session.keep("record.txt", "not run: the recorder needs g++")
        return
    options = ["record", session.environment(), "--real", "--steps", "8", "-o", "STATE/recording"]
    result = session.ask("record", options, "gpu/bf16_encoder.py")
    session.expect((result.get("replay") or {}).get("matches"), f"the replay differs: {result}")


def run(session: Session) -> None:
    for step in (describe_machine, check_external_memory, check_bisect, check_reducer, check_replay):
        step(session)
