"""Train an MLP and write an averaged-weights checkpoint after every step."""

import os
import tempfile

import torch
from torch import nn

STEPS = int(os.environ.get("STEPS", 200))
torch.manual_seed(0)

model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10))
opt = torch.optim.SGD(model.parameters(), lr=0.01)
average = {k: v.clone() for k, v in model.state_dict().items()}

with tempfile.TemporaryDirectory() as out:
    for step in range(STEPS):
        x, y = torch.randn(32, 256), torch.randint(10, (32,))
        loss = nn.functional.cross_entropy(model(x), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
        average = {k: 0.99 * average[k] + 0.01 * v for k, v in model.state_dict().items()}
        torch.save(average, os.path.join(out, "last.pt"))
print("final loss", loss.item())
