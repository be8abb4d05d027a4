"""Trains BERT-base on the CPU, and prints the median time of a step, and the processor's."""

import statistics
import time

import torch
from transformers import BertConfig, BertForMaskedLM

model = BertForMaskedLM(BertConfig())
optimizer = torch.optim.AdamW(model.parameters())
times = []
for _ in range(8):
    start = time.perf_counter(), time.process_time()
    tokens = torch.randint(30_000, (1, 64))
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
print("seconds", *map(statistics.median, zip(*times[1:])))
