"""What each of NVIDIA's libraries takes outside PyTorch's allocator when it is first used."""

from __future__ import annotations

from typing import Callable

import torch
from nvidia import Nvml, say
from torch import distributed
from torch.nn import functional


def ones(*shape: int) -> torch.Tensor:
    return torch.ones(shape, device="cuda", dtype=torch.float16)


def capture_graph() -> None:
    x, graph = ones(64, 64), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.mul_(2)
    graph.replay()
    kept.append(graph)


def first_communicator() -> None:
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    distributed.all_reduce(ones(1024))


def run_triton() -> None:
    from triton_kernel import double

    double[(1,)](ones(64))


kept: list[object] = []
STAGES: dict[str, Callable[[], object]] = {
    "context": torch.cuda.mem_get_info,
    "first kernel": lambda: ones(8) + 1,
    "cuBLAS": lambda: ones(64, 64) @ ones(64, 64),
    "backward": lambda: (ones(64, 64).requires_grad_() @ ones(64, 64)).sum().backward(),
    "cuDNN": lambda: functional.conv2d(ones(4, 8, 32, 32), ones(8, 8, 3, 3)),
    "attention": lambda: functional.scaled_dot_product_attention(*[ones(2, 4, 128, 64)] * 3),
    "Triton": run_triton,
    "graph capture": capture_graph,
    "one communicator": first_communicator,
    "two communicators": lambda: distributed.all_reduce(ones(1024), group=distributed.new_group([0])),
}

nvml = Nvml()
say(stage="before", used=nvml.used())
for stage, use in STAGES.items():
    try:
        use()
        torch.cuda.synchronize()
    except Exception as error:
        # Triton needs a C compiler.
        if stage != "Triton":
            raise
        say(stage=stage, error=repr(error))
    else:
        say(stage=stage, used=nvml.used(), reserved=torch.cuda.memory_reserved(), listed=nvml.processes())
distributed.destroy_process_group()
