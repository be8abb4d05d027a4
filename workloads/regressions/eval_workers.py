"""Train with the transformers Trainer, evaluating after every step with persistent DataLoader workers."""

from __future__ import annotations

import os
import tempfile

import torch
from torch import nn
from torch.utils.data import Dataset
from transformers import EvalPrediction, Trainer, TrainingArguments

STEPS = int(os.environ.get("STEPS", 16))  # keep small: affected versions leave one process behind per step


class Points(Dataset):
    def __init__(self, n: int) -> None:
        self.x, self.y = torch.randn(n, 256), torch.randint(4, (n,))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, i: int) -> dict[str, torch.Tensor]:
        return {"x": self.x[i], "labels": self.y[i]}


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(256, 4)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        logits = self.head(x)
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def accuracy(result: EvalPrediction) -> dict[str, float]:
    hits = result.predictions.argmax(-1) == result.label_ids
    return {"accuracy": float(hits.mean())}


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as out:
        args = TrainingArguments(
            out,
            max_steps=STEPS,
            eval_strategy="steps",
            eval_steps=1,
            save_strategy="no",
            dataloader_num_workers=1,
            dataloader_persistent_workers=True,
            dataloader_pin_memory=False,
            report_to=[],
            disable_tqdm=True,
        )
        Trainer(
            model=Classifier(),
            args=args,
            train_dataset=Points(512),
            eval_dataset=Points(32),
            compute_metrics=accuracy,
        ).train()
