"""Train a classifier and keep each sample's confidence for a later histogram."""

import torch
from torch import nn

model = nn.Linear(32, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []
for step in range(2000):
    x, y = torch.randn(64, 32), torch.randint(4, (64,))
    logits = model(x)
    loss = nn.functional.cross_entropy(logits, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.append(logits.softmax(1).tolist())
print(len(history), "steps recorded")
