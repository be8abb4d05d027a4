"""The third part: the example programs on the GPU and on its virtual twin."""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from session import MIB, PROGRAMS, Result, Session

TORCHRUN = "-m torch.distributed.run --standalone --nproc-per-node {gpus} "


class Example(NamedTuple):
    name: str
    words: str  # what Python is started with
    needs: tuple[str, ...] = ()
    may_use_cudnn: bool = False


EXAMPLES = [
    Example("cycled_loader", "examples/cycled_loader.py"),
    Example("cycled_loader_cured", "examples/cycled_loader.py --cured"),
    Example("bf16_encoder", "gpu/bf16_encoder.py", may_use_cudnn=True),
    Example("growing_sizes", "gpu/growing_sizes.py"),
    Example("pinned_batches", "gpu/pinned_batches.py"),
    Example("captured_graph", "gpu/captured_graph.py"),
    Example("volume_segmentation", "regressions/volume_segmentation.py", may_use_cudnn=True),
    Example("length_buckets", TORCHRUN + "examples/length_buckets.py", may_use_cudnn=True),
    Example("main_rank_checkpoints", TORCHRUN + "examples/main_rank_checkpoints.py", ("accelerate",)),
    Example("summed_losses", "examples/summed_losses.py", ("transformers",), True),
    Example(
        "returned_hidden_states", "examples/returned_hidden_states.py", ("transformers", "accelerate"), True
    ),
]


def twin_of(session: Session) -> str:
    """The virtual GPU with the most words of the real one's name."""
    listed = next(check["detail"] for check in session.checks if check["name"] == "virtual GPU")
    words = set(session.gpus[0].split("-"))
    alike = [name for name in listed.partition(", as ")[2].split(", ") if set(name.split("-")) <= words]
    twin = os.environ.get("TWIN") or max(alike, key=len, default="")
    if not twin:
        sys.exit(f"No virtual GPU is named like the {session.gpus[0]}. Set TWIN to the nearest: {listed}.")
    return twin


def run_example(session: Session, example: Example, twin: str = "") -> Result:
    count = min(2, session.gpus.count(session.gpus[0])) if example.words.startswith(TORCHRUN) else 1
    options = ["run", session.environment(twin, count), "--virtual" if twin else "--real", "--no-diagnose"]
    name = f"{'twin' if twin else 'real'}/{example.name}"
    result = session.ask(name, options, example.words)
    has_answer = result["verdict"] in ("flat", "grows", "oom")
    session.expect(has_answer, f"{name}: {result['reason']}\n{result.get('log_tail') or ''}")
    return result


def gist(result: Result) -> str:
    """The verdict, and the kind of the first finding in PyTorch's allocators."""
    counted = ("cuda.allocated", "cuda.reserved", "cuda.pinned")
    kinds = [finding["kind"] for finding in result["findings"] if finding["metric"] in counted]
    return ", ".join([result["verdict"], *kinds[:1]])


def compare(session: Session, example: Example, real: Result, twin: Result) -> str:
    """A row of the table."""
    session.expect(gist(real) == gist(twin), f"{example.name}: {gist(real)}, but its twin has {gist(twin)}")
    cells = [f"`{example.name}`", gist(real), "the same" if gist(real) == gist(twin) else gist(twin)]
    limit = 0.1 if example.may_use_cudnn and "cudnn" in real.get("mapped", {}) else 0.01
    for metric in ("cuda.allocated", "cuda.reserved"):
        measured, predicted = (result["peaks"].get(metric) or 0 for result in (real, twin))
        error = predicted / measured - 1 if measured else float("inf")
        session.expect(abs(error) <= limit, f"{example.name}: the twin's {metric} is off by {error:+.1%}")
        cells += [f"{measured / MIB:,.1f}", f"{predicted / MIB:,.1f}", f"{error:+.1%}"]
    return f"| {' | '.join(cells)} |"


def check_probe_changes_no_peak(session: Session, watched: Result) -> None:
    for bare in session.measure("bare", "take_snapshot.py", "gpu/growing_sizes.py"):
        for metric in ("cuda.allocated", "cuda.reserved"):
            peak = watched["peaks"].get(metric)
            session.expect(bare[metric] == peak, f"{metric} is {bare[metric]} bare, but {peak} when watched")


def check_neighbour(session: Session) -> None:
    command = [sys.executable, str(PROGRAMS / "neighbour.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        assert neighbour.stdout is not None
        neighbour.stdout.readline()
        result = session.run("neighbour", "gpu/growing_sizes.py", "--no-diagnose")
    session.expect(
        result["verdict"] == "inconclusive" and "was held by" in result["reason"],
        f"a neighbour that filled the GPU was not named: {result['reason']}",
    )


def check_async_allocator(session: Session, native: Result) -> None:
    items = ",allocator=backend:cudaMallocAsync"
    result = session.run("async", "gpu/growing_sizes.py", "--no-diagnose", items=items)
    peak, usual = (each["peaks"].get("cuda.allocated") or 0 for each in (result, native))
    session.expect(abs(peak - usual) <= usual / 20, f"with cudaMallocAsync the peak is {peak}, not {usual}")


def title_of(sample: Result) -> str:
    versions = [f"{name} {library['version']}" for name, library in sample.get("mapped", {}).items()]
    torch = sample.get("environment", {}).get("packages", {}).get("torch")
    gpu = (sample.get("devices") or [{}])[0].get("name")
    return f"## {gpu}, torch {torch}\n\nWith {', '.join(versions)}. Peaks are in MiB."


def run(session: Session) -> None:
    twin = twin_of(session)
    examples = [each for each in EXAMPLES if all(map(importlib.util.find_spec, each.needs))]
    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 4)) as pool:
        twins = [pool.submit(run_example, session, example, twin) for example in examples]
        real = {example.name: run_example(session, example) for example in examples}
        rows = [
            compare(session, each, real[each.name], other.result()) for each, other in zip(examples, twins)
        ]
    headings = ["Program", "Real", "Virtual", "Allocated", "virtual", "error", "Reserved", "virtual", "error"]
    table = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *rows]
    text = "\n".join([title_of(real["cycled_loader"]), "", *table, ""])
    print(text)
    session.archive.path.with_suffix(".md").write_text(text)
    session.keep("table.md", text)
    session.keep("gpu.json", json.dumps({"name": session.gpus[0], "is_rehearsal": session.is_rehearsal}))
    check_probe_changes_no_peak(session, real["growing_sizes"])
    check_neighbour(session)
    if session.is_rehearsal:
        print("cudaMallocAsync was not tried, as the test driver lacks it.")
    else:
        check_async_allocator(session, real["growing_sizes"])
