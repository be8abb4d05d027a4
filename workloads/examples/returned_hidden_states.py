"""A Trainer whose loss needs the hidden states, and whose compute_loss returns them with the logits.

The evaluation loop gathers all that is returned, for every sample. With --cured, only the logits are.
"""

from __future__ import annotations

import sys
import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

CURED = "--cured" in sys.argv


class SmoothTrainer(Trainer):
    def compute_loss(
        self, model: torch.nn.Module, inputs: dict[str, torch.Tensor], return_outputs: bool = False, **_: int
    ) -> object:
        outputs = model(**inputs, output_hidden_states=True)
        loss = outputs.loss + 0.01 * outputs.hidden_states[-1].square().mean()
        return (loss, {"logits": outputs.logits} if CURED else outputs) if return_outputs else loss


def sentences(count: int) -> list[dict[str, object]]:
    return [{"input_ids": torch.randint(1000, (64,)), "labels": index % 2} for index in range(count)]


torch.manual_seed(0)
config = BertConfig(
    vocab_size=1000, hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128
)
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder, num_train_epochs=2, eval_strategy="epoch", save_strategy="no", report_to=[], disable_tqdm=True
    )
    SmoothTrainer(
        model=BertForSequenceClassification(config),
        args=arguments,
        train_dataset=sentences(160),
        eval_dataset=sentences(640),
        compute_metrics=lambda result: {"samples": len(result.label_ids)},
    ).train()
