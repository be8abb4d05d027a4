"""Start NCCL in mid-run, and write to the file that is named what that took by CUDA's own account."""

import sys
import time

import torch
from torch import distributed


def beyond_the_allocator() -> int:
    free, total = torch.cuda.mem_get_info()
    return int(total - free - torch.cuda.memory_reserved())


value = torch.ones(1024, device="cuda")
for step in range(40):
    if step == 20:
        before = beyond_the_allocator()
        distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
        distributed.all_reduce(value)
        torch.cuda.synchronize()
        with open(sys.argv[1], "w") as file:
            print(beyond_the_allocator() - before, file=file)
    time.sleep(0.05)
distributed.destroy_process_group()
