"""Leak 8 MiB a step through cudaMalloc, as an extension might, past PyTorch's allocator."""

import ctypes
import time

import torch

torch.ones(1, device="cuda")
runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.split('.')[0]}")
for _ in range(60):
    block = ctypes.c_void_p()
    if runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(8 << 20)) != 0:
        raise RuntimeError("cudaMalloc failed")
    time.sleep(0.05)
