"""A BERT classifier scores the documents of a batch one at a time, and sums their losses for one backward.

Nothing leaks, but each forward pass's activations wait for that backward, so the peak follows --batch.
With --cured, each loss has a backward of its own, which gives the same gradients.
"""

import argparse

import torch
from transformers import BertConfig, BertForSequenceClassification

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=5)
parser.add_argument("--cured", action="store_true")
options = parser.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
config = BertConfig(
    vocab_size=1000, hidden_size=64, num_hidden_layers=2, num_attention_heads=8, intermediate_size=128
)
model = BertForSequenceClassification(config).to(device).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

for step in range(6):
    optimizer.zero_grad()
    total = torch.zeros((), device=device)
    for document in range(options.batch):
        passages = torch.randint(config.vocab_size, (4, 512), device=device)
        loss = model(input_ids=passages, labels=torch.randint(2, (4,), device=device)).loss
        if options.cured:
            loss.backward()
        total = total + (loss.detach() if options.cured else loss)
    if not options.cured:
        total.backward()
    optimizer.step()
    print(f"step {step}: loss {total.item():.3f}")
