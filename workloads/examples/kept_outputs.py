"""Train a small classifier, and keep every batch's outputs for a metric at the end."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 256))
optimizer = torch.optim.AdamW(model.parameters())
outputs = []
for _ in range(200):
    features, labels = torch.randn(64, 64), torch.randint(256, (64,))
    logits = model(features)
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits, labels).backward()
    optimizer.step()
    outputs.append(logits)
print(len(outputs), "batches")
