"""Keep each step's page-locked batch, as a log of inputs might."""

import torch

kept = []
for _ in range(100):
    batch = torch.ones(256, 1024).pin_memory()
    batch.cuda(non_blocking=True).sum().item()
    kept.append(batch)
