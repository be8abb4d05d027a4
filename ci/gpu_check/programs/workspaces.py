"""The temporaries of 300 operators that cuDNN may run. Every fifth is marked, to be kept back as a test."""

from __future__ import annotations

import random
from typing import Any, Callable

import torch
from nvidia import say
from torch.nn import functional

choose = random.Random(0).choice


def random_case() -> dict[str, Any]:
    return {
        "operator": choose(["conv2d", "conv2d", "conv3d", "batch_norm", "attention"]),
        "dtype": choose(["float32", "float16", "bfloat16"]),
        "channels_last": choose([False, True]),
        "batch": choose([1, 4, 16]),
        "channels": choose([8, 32, 64, 128]),
        "side": choose([14, 28, 56, 112]),
        "kernel": choose([1, 3, 5]),
    }


def forward_of(case: dict[str, Any]) -> Callable[[], torch.Tensor]:
    def tensor(*shape: int) -> torch.Tensor:
        made = torch.zeros(shape, device="cuda", dtype=getattr(torch, case["dtype"]))
        if case["channels_last"] and case["operator"] != "attention":
            made = made.to(memory_format=torch.channels_last if len(shape) == 4 else torch.channels_last_3d)
        return made.requires_grad_()

    batch, channels, side, kernel = (case[key] for key in ("batch", "channels", "side", "kernel"))
    if case["operator"] == "attention":
        query = tensor(batch, 8, 8 * side, channels)
        return lambda: functional.scaled_dot_product_attention(query, query, query)
    if case["operator"] == "conv3d":
        volume, cube = (
            tensor(batch, channels, 8, side, side),
            tensor(channels, channels, kernel, kernel, kernel),
        )
        return lambda: functional.conv3d(volume, cube)
    image, square = tensor(batch, channels, side, side), tensor(channels, channels, kernel, kernel)
    if case["operator"] == "conv2d":
        return lambda: functional.conv2d(image, square)
    norm = torch.nn.BatchNorm2d(channels, device="cuda")
    return lambda: norm(image)


def temporaries() -> int:
    """Since the last call: the peak above what is still allocated."""
    excess = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return int(excess)


def measure(case: dict[str, Any]) -> dict[str, int]:
    forward = forward_of(case)
    temporaries()
    output = forward()
    in_forward = temporaries()
    gradient = torch.ones_like(output)
    output.backward(gradient)
    return {"forward": in_forward, "backward": temporaries()}


for number in range(300):
    case = random_case()
    try:
        say(**case, kept_back=number % 5 == 4, **measure(case))
    except RuntimeError as error:
        say(**case, error=str(error))
