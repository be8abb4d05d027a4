"""Evaluate with a worker process and keep the masks for a final metric."""

from __future__ import annotations

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self) -> int:
        return 2400

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.randn(1, 64, 64), torch.rand(1, 64, 64)


if __name__ == "__main__":
    model = nn.Conv2d(1, 1, 3, padding=1).eval()
    masks, total = [], 0.0
    with torch.no_grad():
        for step, (image, mask) in enumerate(DataLoader(Images(), batch_size=4, num_workers=1)):
            total += model(image).mean().item()
            masks.append(mask)
    print(total, len(masks))
