"""Train a small convolutional classifier, keeping only a running mean of the loss."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 14 * 14, 10)
)
optimizer = torch.optim.AdamW(model.parameters())
total = 0.0
for _ in range(200):
    images, labels = torch.randn(32, 3, 16, 16), torch.randint(10, (32,))
    loss = nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss.item()
print("mean loss", total / 200)
