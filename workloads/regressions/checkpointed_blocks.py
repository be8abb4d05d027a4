"""Train a residual MLP whose blocks end in a hand-written activation, with activation checkpointing."""

import os

import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx
from torch.utils.checkpoint import checkpoint

STEPS = int(os.environ.get("STEPS", 200))
torch.manual_seed(0)


class GatedUnit(torch.autograd.Function):
    """x * sigmoid(x); also returns the gate, which the backward pass reuses."""

    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor) -> "tuple[Tensor, Tensor]":
        gate = torch.sigmoid(x)
        y = x * gate
        ctx.save_for_backward(y, gate)
        return y, gate

    @staticmethod
    def backward(ctx: FunctionCtx, grad_y: Tensor, grad_gate: Tensor) -> Tensor:
        y, gate = ctx.saved_tensors
        return grad_y * (gate + y * (1 - gate)) + grad_gate * gate * (1 - gate)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.proj = nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        y, _ = GatedUnit.apply(self.proj(h))
        return y


blocks = nn.ModuleList(Block(256) for _ in range(2))
head = nn.Linear(256, 10)
opt = torch.optim.SGD([*blocks.parameters(), *head.parameters()], lr=0.01)

for step in range(STEPS):
    h = torch.randn(64, 256, requires_grad=True)
    labels = torch.randint(10, (64,))
    for block in blocks:
        h = h + checkpoint(block, h, use_reentrant=False)
    loss = nn.functional.cross_entropy(head(h), labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
print("final loss", loss.item())
