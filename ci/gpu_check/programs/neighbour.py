"""Leaves each GPU room for a context and little more, until its input ends."""

import sys

from nvidia import fill_gpu, runtime

device = 0
while runtime().cudaSetDevice(device) == 0:
    fill_gpu(leaving=700 << 20)
    device += 1
print(flush=True)
sys.stdin.read()
