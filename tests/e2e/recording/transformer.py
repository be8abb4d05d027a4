"""Trains a small language model in bfloat16, with dropout in its attention."""

import torch
import torch.nn.functional as F
from torch import nn

layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.1, batch_first=True, norm_first=True)
model = nn.Sequential(nn.Embedding(500, 64), nn.TransformerEncoder(layer, 3, None, False), nn.Linear(64, 500))
model.to(torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(8):
    tokens = torch.randint(500, (2, 513))
    F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()
