"""Leaks: each step's 512 KiB shared memory block is closed but never unlinked (100 MiB of RAM by the end)."""

import time
from multiprocessing import shared_memory

for step in range(200):
    block = shared_memory.SharedMemory(create=True, size=512 * 1024)
    block.buf[:] = bytes([step]) * block.size
    block.close()
    time.sleep(0.005)
