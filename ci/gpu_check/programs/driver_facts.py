"""The device's attributes, what the driver maps, and where cudaMalloc puts blocks."""

from __future__ import annotations

import ctypes
import random
from pathlib import Path

from nvidia import driver_with_context, runtime, say

cuda = runtime()
known = set(Path("/proc/self/maps").read_text().splitlines())


def say_mappings(after: str) -> None:
    global known
    now = set(Path("/proc/self/maps").read_text().splitlines())
    say(after=after, mapped=sorted(now - known), unmapped=sorted(known - now))
    known = now


driver = driver_with_context()
say_mappings("the context")
block = ctypes.c_void_p()
cuda.cudaHostAlloc(ctypes.byref(block), ctypes.c_size_t(64 << 20), 0)
say_mappings("cudaHostAlloc")
cuda.cudaFreeHost(block)
say_mappings("cudaFreeHost")

value = ctypes.c_int()
say(
    attributes={
        key: value.value
        for key in range(1, 200)
        if driver.cuDeviceGetAttribute(ctypes.byref(value), key, 0) == 0
    }
)

choices, live = random.Random(0), []
for _ in range(200):
    size = choices.choice([512, 1 << 20, 2 << 20, 20 << 20, 130 << 20])
    block = ctypes.c_void_p()
    say(status=cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(size)), size=size, address=block.value)
    live.append(block)
    if choices.random() < 0.5:
        block = live.pop(choices.randrange(len(live)))
        say(status=cuda.cudaFree(block), freed=block.value)
