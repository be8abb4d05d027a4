"""Train for a number of steps, on batches from itertools.cycle that are moved to the device in place.

The cycle keeps each batch for its second pass, and so keeps the device's tensors; item(), del and
empty_cache() cannot release them. With --cured, the loader is iterated afresh for each pass.
"""

from __future__ import annotations

import itertools
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CURED = "--cured" in sys.argv


class Images(Dataset):
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return {"image": torch.randint(256, (1024,), dtype=torch.uint8), "score": torch.rand(1)}


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Linear(1024, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
loader = DataLoader(Images(), batch_size=16)
batches = itertools.chain.from_iterable(itertools.repeat(loader)) if CURED else itertools.cycle(loader)
total = 0.0
for step in range(300):
    batch = next(batches)
    for key in batch:
        batch[key] = batch[key].to(device, torch.float32)
    loss = nn.functional.mse_loss(model(batch["image"] / 255), batch["score"])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss.item()
    del batch, loss
    torch.cuda.empty_cache()
print("mean loss", total / 300)
