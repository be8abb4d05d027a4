"""For GPU memory outside PyTorch's allocator."""

# --- repro.py ---
def _in_use():
    from torch import cuda
    return cuda.mem_get_info()[1] - cuda.mem_get_info()[0] - cuda.memory_reserved()
