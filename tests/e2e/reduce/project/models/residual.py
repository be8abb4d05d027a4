"""A residual MLP with a hand-written activation, whose blocks are checkpointed."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Swish(torch.autograd.Function):
    """Also returns the gate, which the backward pass reuses."""

    @staticmethod
    def forward(ctx, x):
        gate = torch.sigmoid(x)
        out = x * gate
        ctx.save_for_backward(out, gate)
        return out, gate

    @staticmethod
    def backward(ctx, grad_out, grad_gate):
        out, gate = ctx.saved_tensors
        return grad_out * (gate + out * (1 - gate)) + grad_gate * gate * (1 - gate)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.proj = nn.Linear(width, width)

    def forward(self, h):
        out, _ = Swish.apply(self.proj(self.norm(h)))
        return out


class ResidualNet(nn.Module):
    def __init__(self, config, checkpointing=True):
        super().__init__()
        self.checkpointing = checkpointing
        self.stem = nn.Linear(config.width, config.width)
        self.blocks = nn.ModuleList(Block(config.width) for _ in range(config.depth))
        self.head = nn.Linear(config.width, config.classes)

    def forward(self, x):
        h = self.stem(x)
        for block in self.blocks:
            if self.checkpointing and self.training:
                h = h + checkpoint(block, h, use_reentrant=False)
            else:
                h = h + block(h)
        return self.head(h)
