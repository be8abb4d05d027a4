"""Continual training with Accelerate, on shards that are drawn by priority from a pool."""

import os

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
rng = np.random.default_rng(0)
pool, labels = torch.randn(20_000, 256), torch.randint(10, (20_000,))
priority = np.ones(len(pool))

accelerator = Accelerator()
model = nn.Linear(256, 10)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01))

for _ in range(int(os.environ.get("STEPS", 40))):
    table = np.empty_like(priority)
    np.cumsum(priority, out=table)
    rows = np.searchsorted(table, rng.random(512) * table[-1]).tolist()
    loader = accelerator.prepare(DataLoader(TensorDataset(pool[rows], labels[rows]), batch_size=32))
    for batch, (x, y) in enumerate(loader):
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        if batch == 2:
            break
    priority[rows] = loss.item()
    accelerator.free_memory()
