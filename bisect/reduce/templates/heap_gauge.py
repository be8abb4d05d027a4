"""For growth of the heap in the main process."""

import sys

# --- repro.py ---
def _in_use():  # by malloc, and roughly by Python's small objects
    import ctypes as c
    is_wide = hasattr(c.CDLL(None), "mallinfo2")
    ask = c.CDLL(None)["mallinfo2" if is_wide else "mallinfo"]
    ask.restype = type("Info", (c.Structure,), {"_fields_": [("n", (c.c_size_t if is_wide else c.c_uint) * 10)]})
    heap = ask().n
    return heap[4] + heap[7] + 32 * sys.getallocatedblocks()
