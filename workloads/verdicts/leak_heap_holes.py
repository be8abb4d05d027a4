"""Classify a stream of batches and collect the predicted labels."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5000)).eval()
predictions = []
with torch.no_grad():
    for step in range(2000):
        logits = model(torch.randn(32, 64))
        predictions.append(logits.argmax(1))
print(torch.cat(predictions).shape)
