"""Train a transformer encoder in bfloat16, for which GPUs before Ampere have no fused attention."""

import torch
from torch import nn

layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = nn.TransformerEncoder(layer, 4).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(10):
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(torch.randn(4, 2048, 512, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
