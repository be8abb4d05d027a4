"""Capture a layer as a CUDA graph and replay it, which the probe must not disturb."""

import torch

layer = torch.nn.Linear(1024, 1024).cuda()
batch = torch.ones(256, 1024, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.no_grad():
    layer(batch)
    with torch.cuda.graph(graph):
        output = batch
        for _ in range(8):
            output = layer(output).relu()
for _ in range(50):
    graph.replay()
torch.cuda.synchronize()
