"""Train a small 3D convolutional network on volumes, under bfloat16 autocast. It needs CUDA."""

import os

import torch
from torch import nn

model = nn.Sequential(
    nn.Conv3d(4, 64, 3, padding=1),
    nn.SiLU(),
    nn.Conv3d(64, 64, 3, padding=1),
    nn.SiLU(),
    nn.Conv3d(64, 2, 1),
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(int(os.environ.get("STEPS", 20))):
    scan = torch.randn(1, 4, 96, 96, 96, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(scan).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
