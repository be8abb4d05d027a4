"""What the tests' small programs share: the virtual GPU through ctypes, by NVIDIA's file names."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

MIB = 2**20
GIB = 2**30
runtime = ctypes.CDLL("libcudart.so.12")
driver = ctypes.CDLL("libcuda.so.1")
nvml = ctypes.CDLL("libnvidia-ml.so.1")
loaded = ctypes.CDLL(None)


def get(function, *rest, kind=ctypes.c_int):
    """The answer of a call that gives it through its first argument."""
    value = kind()
    error = function(byref(value), *rest)
    assert error == 0, f"{function.__name__} returned {error}"
    return value if kind is c_void_p else value.value


def allocate(size):
    return get(runtime.cudaMalloc, c_size_t(size), kind=c_void_p)


def refusal(size):
    return runtime.cudaMalloc(byref(c_void_p()), c_size_t(size))


def free_mib():
    return get(runtime.cudaMemGetInfo, None, kind=c_size_t) // MIB


def upload(*numbers):
    address = allocate(4 * len(numbers))
    runtime.cudaMemcpy(address, (ctypes.c_int * len(numbers))(*numbers), c_size_t(4 * len(numbers)), 1)
    return address


def download(address, count):
    numbers = (ctypes.c_int * count)()
    runtime.cudaMemcpy(numbers, address, c_size_t(4 * count), 2)
    return list(numbers)


def processes(card):
    """The MiB of each process that NVML lists."""
    handle, count, rows = c_void_p(), ctypes.c_uint(8), (c_size_t * 3 * 8)()
    assert nvml.nvmlDeviceGetHandleByIndex_v2(card, byref(handle)) == 0
    assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle, byref(count), rows) == 0
    return {row[0] & 0xFFFFFFFF: row[1] // MIB for row in rows[: count.value]}


def resident_mib():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * 4096 // MIB


class UniqueId(ctypes.Structure):
    _fields_ = (("words", ctypes.c_uint64 * 16),)
