"""Score audio clips, each of a different length."""

import random

import torch
from torch import nn

random.seed(0)
model = nn.Conv1d(8, 16, 5).eval()
lengths = random.sample(range(200, 4200), 3000)
best = 0.0
with torch.no_grad():
    for step, length in enumerate(lengths):
        clips = torch.randn(2, 8, length)
        best = max(best, model(clips).mean().item())
print(f"best score {best:.3f}")
