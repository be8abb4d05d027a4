"""Train an attention layer with dropout in bfloat16."""

import os

import torch
import torch.nn.functional as F


class Attention(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = torch.nn.Linear(32, 96)
        self.out = torch.nn.Linear(32, 32)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1)
        return self.out(mixed.transpose(1, 2).flatten(2))


model = Attention().to(torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(int(os.environ.get("STEPS", 20))):
    batch = torch.randn(2, 512, 32, dtype=torch.bfloat16)
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
