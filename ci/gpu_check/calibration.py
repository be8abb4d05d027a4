"""The second part: what a real GPU takes that the virtual one does not."""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path

from session import PROGRAMS, Session

SNAPSHOTS = ("examples/cycled_loader.py", "gpu/bf16_encoder.py", "regressions/volume_segmentation.py")
LIBRARIES = ("allocator", "async", "driver", "cublas", "cudnn", "nccl", "triton")


def collect_oom_messages(session: Session, folder: Path) -> None:
    for library in LIBRARIES:
        variables = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"} if library == "async" else {}
        command = [sys.executable, str(PROGRAMS / "run_out.py"), library]
        code, output, errors = session.execute(f"oom-{library}", command, **variables)
        session.keep(f"oom-{library}.txt", output + errors)
        # A library may find room after all, or fail for another reason.
        if "the GPU is full" not in output or code == 0 or not re.search("(?i)memory|alloc", errors[-1500:]):
            session.expect(library != "allocator", f"torch did not run out of memory:\n{errors[-2000:]}")
            continue
        (folder / "oom.log").write_text(errors)
        answer = session.ask(f"inspect-{library}", ["inspect", str(folder / "oom.log")])
        session.expect(answer["verdict"] == "oom", f"this is not known as an OOM:\n{errors[-600:]}")


def collect_snapshots(session: Session, folder: Path) -> None:
    for program in SNAPSHOTS:
        name = f"snapshot-{Path(program).stem}"
        file = folder / f"{name}.pickle"
        session.measure(name, "take_snapshot.py", program, str(file))
        if file.exists():
            session.keep(file.name, file.read_bytes())


def run(session: Session) -> None:
    for repeat in range(3):
        session.measure(f"stages-{repeat}", "stages.py")
    workspaces = session.measure("workspaces", "workspaces.py")
    errors = [case for case in workspaces if "error" in case]
    session.expect(
        10 * len(errors) < len(workspaces), f"{len(errors)} operators failed, such as {errors[:1]}"
    )
    with tempfile.TemporaryDirectory() as folder:
        collect_oom_messages(session, Path(folder))
        collect_snapshots(session, Path(folder))
