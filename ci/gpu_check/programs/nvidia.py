"""The driver and NVML through ctypes, for the programs beside this one."""

from __future__ import annotations

import ctypes
import json
import uuid


def say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def runtime() -> ctypes.CDLL:
    """The one that torch has loaded."""
    import torch

    return ctypes.CDLL(f"libcudart.so.{str(torch.version.cuda).split('.')[0]}")


def driver_with_context() -> ctypes.CDLL:
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if (
        cuda.cuInit(0)
        or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or cuda.cuCtxSetCurrent(context)
    ):
        raise RuntimeError("CUDA does not start")
    return cuda


def fill_gpu(leaving: int) -> None:
    """Takes all but that much of the current GPU, past PyTorch's allocator."""
    cuda, free, total = runtime(), ctypes.c_size_t(), ctypes.c_size_t()
    for size in (1 << 30, 32 << 20, 2 << 20):
        while (
            cuda.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total)) == 0 and free.value >= leaving + size
        ):
            if cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)) != 0:
                cuda.cudaGetLastError()
                break


class Nvml:
    """For CUDA's first device. It makes no context."""

    def __init__(self) -> None:
        cuda, identity = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(16)
        self.library, self.handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        if cuda.cuInit(0) or cuda.cuDeviceGetUuid_v2(identity, 0) or self.library.nvmlInit_v2():
            raise RuntimeError("the driver does not answer")
        name = f"GPU-{uuid.UUID(bytes=identity.raw)}".encode()
        self.library.nvmlDeviceGetHandleByUUID(name, ctypes.byref(self.handle))

    def processes(self) -> list[int]:
        """The call's status, its count, and the raw words of its entries, whose size varies."""
        count, words = ctypes.c_uint(64), (ctypes.c_uint64 * 256)()
        status = self.library.nvmlDeviceGetComputeRunningProcesses_v3(self.handle, ctypes.byref(count), words)
        return [status, count.value, *words[: 4 * count.value]]

    def used(self) -> int:
        memory = (ctypes.c_uint64 * 3)()
        self.library.nvmlDeviceGetMemoryInfo(self.handle, memory)
        return int(memory[2])
