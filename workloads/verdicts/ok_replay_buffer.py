"""Fit a value function from a replay buffer of the latest observations."""

import random
from collections import deque

import torch
from torch import nn

random.seed(0)
model = nn.Linear(2048, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
replay: "deque[torch.Tensor]" = deque(maxlen=2000)
for step in range(5000):
    replay.append(torch.randn(2048))
    batch = torch.stack(random.choices(replay, k=8))
    loss = model(batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
