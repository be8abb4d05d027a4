"""Has one library run out of GPU memory, to learn its words for that: run_out.py LIBRARY"""

import sys

import torch
from nvidia import fill_gpu
from torch import distributed

library = sys.argv[1]
x = torch.ones(8, 8, 32, 32, device="cuda")
# So that PyTorch's own small requests succeed, and the library's fails.
torch.empty(1 << 28, dtype=torch.uint8, device="cuda")
fill_gpu(leaving=0)
print("the GPU is full", flush=True)
if library in ("allocator", "async"):
    torch.empty(1 << 32, dtype=torch.uint8, device="cuda")
elif library == "driver":
    torch.cuda.caching_allocator_enable(False)
    torch.empty(1 << 32, dtype=torch.uint8, device="cuda")
elif library == "cublas":
    x @ x
elif library == "cudnn":
    torch.nn.functional.conv2d(x, x)
elif library == "nccl":
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    distributed.all_reduce(x)
    distributed.destroy_process_group()
else:
    from triton_kernel import double

    double[(1,)](x)
torch.cuda.synchronize()
