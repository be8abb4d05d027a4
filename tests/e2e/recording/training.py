"""Ordinary training jobs: python training.py MODEL [DEVICE]."""

import os
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

name = sys.argv[1]
device = sys.argv[2] if len(sys.argv) > 2 else "cpu"
if name == "ddp":
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo")

if name == "convnet":
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(512, 10),
    )
    data = torch.utils.data.TensorDataset(torch.randn(96, 3, 32, 32), torch.randint(10, (96,)))
    batches = torch.utils.data.DataLoader(data, 8, shuffle=True)
elif name == "bert":
    from transformers import BertConfig, BertForMaskedLM

    model = BertForMaskedLM(BertConfig(2000, 128, 2, 4, 512))
    batches = ((torch.randint(2000, (4, 64)), torch.rand(4, 64) < 0.15) for _ in range(12))
else:
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Dropout(), nn.Linear(512, 10))
    batches = ((torch.randn(64, 256), torch.randint(10, (64,))) for _ in range(12))

model.to(device)
if name == "ddp":
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())
for inputs, targets in batches:
    inputs, targets = inputs.to(device), targets.to(device)
    if name == "bert":
        with torch.autocast(device, torch.bfloat16):
            loss = model(inputs, labels=inputs.masked_fill(~targets, -100)).loss
    else:
        loss = F.cross_entropy(model(inputs), targets)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()
    if name == "ddp":
        dist.all_reduce(loss.detach())
