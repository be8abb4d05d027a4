"""Train 1.6 billion parameters with AdamW, which takes 30 GiB."""

import torch
from torch import nn

model = nn.Sequential(*[nn.Linear(8192, 8192, device="cuda") for _ in range(24)])
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(8):
    model(torch.randn(64, 8192, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
