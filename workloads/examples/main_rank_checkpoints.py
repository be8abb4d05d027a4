"""Distributed training in which the main rank alone saves, reloads and evaluates a checkpoint each epoch.

The accelerator keeps every model that it has prepared. With --cured, one evaluation model is reused.

    torchrun --standalone --nproc-per-node 2 main_rank_checkpoints.py
"""

import os
import sys
import tempfile

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CURED = "--cured" in sys.argv


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))


def make_loader(samples: int) -> DataLoader:
    return DataLoader(TensorDataset(torch.randn(samples, 1024), torch.randint(10, (samples,))), batch_size=16)


torch.manual_seed(0)
accelerator = Accelerator(cpu=not torch.cuda.is_available())
model = make_model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
model, optimizer, training = accelerator.prepare(model, optimizer, make_loader(512))
validation = make_loader(64)
evaluated = None

with tempfile.TemporaryDirectory() as folder:
    for epoch in range(8):
        for features, labels in training:
            optimizer.zero_grad()
            accelerator.backward(nn.functional.cross_entropy(model(features), labels))
            optimizer.step()
        if accelerator.is_main_process:
            checkpoint = os.path.join(folder, "last.pt")
            torch.save(accelerator.unwrap_model(model).state_dict(), checkpoint)
            if evaluated is None or not CURED:
                evaluated = accelerator.prepare_model(make_model(), evaluation_mode=True)
            evaluated.load_state_dict(torch.load(checkpoint, weights_only=True))
            hits = 0
            with torch.no_grad():
                for features, labels in validation:
                    hits += int((evaluated(features.to(accelerator.device)).argmax(1).cpu() == labels).sum())
            print(f"epoch {epoch}: {hits} right")
        accelerator.wait_for_everyone()
accelerator.end_training()
