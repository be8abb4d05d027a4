"""Continual training with Accelerate: each round trains on a few batches of a fresh data shard."""

import os

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

STEPS = int(os.environ.get("STEPS", 40))
BATCHES_PER_ROUND = 3
torch.manual_seed(0)

accelerator = Accelerator()
model = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 10))
model, opt = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01))

for round_no in range(STEPS):
    shard = TensorDataset(torch.randn(512, 256), torch.randint(10, (512,)))
    loader = accelerator.prepare(DataLoader(shard, batch_size=32))
    for i, (x, y) in enumerate(loader):
        loss = nn.functional.cross_entropy(model(x), y)
        opt.zero_grad()
        accelerator.backward(loss)
        opt.step()
        if i + 1 == BATCHES_PER_ROUND:
            break
    accelerator.free_memory()
print("final loss", loss.item())
