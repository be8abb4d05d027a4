"""Captures one CUDA graph for each new batch size, in a private pool each, and keeps them: it grows."""

import torch

model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024)).cuda()
graphs = {}
with torch.no_grad():
    model(torch.zeros(8, 1024, device="cuda"))
    for request in range(25):
        x = torch.randn(2048 + request, 1024, device="cuda")
        if len(x) not in graphs:
            graph, static = torch.cuda.CUDAGraph(), x.clone()
            with torch.cuda.graph(graph):
                out = model(static)
            graphs[len(x)] = graph, static, out
        graph, static, out = graphs[len(x)]
        static.copy_(x)
        graph.replay()
