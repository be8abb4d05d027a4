"""For a figure of PyTorch's GPU allocator. COUNTER is filled in, such as with memory_allocated."""

# --- repro.py ---
def _in_use():
    from torch import cuda
    return sum(map(cuda.COUNTER, range(cuda.device_count())))
