"""The recorder's worst case: tiny operators, and ever more tensors to watch. Prints time and memory."""

import resource
import sys
import time

import torch

kept = []
start = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for _ in range(int(sys.argv[1])):
    kept.append(torch.ones(4) * 2)
print(
    "seconds", time.process_time() - start[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start[1]
)
