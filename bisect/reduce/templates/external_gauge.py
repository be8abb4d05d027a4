"""For GPU memory outside PyTorch's allocator."""

import sys


# --- repro.py ---
def _in_use():
    import ctypes as c

    free, total = c.c_size_t(), c.c_size_t()
    c.CDLL("libcuda.so.1").cuMemGetInfo_v2(c.byref(free), c.byref(total))
    torch = sys.modules.get("torch")
    return total.value - free.value - (torch.cuda.memory_reserved() if torch else 0)
