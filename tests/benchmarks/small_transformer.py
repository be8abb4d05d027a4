"""Trains a small transformer under the tool that is named, and writes the loop's seconds to a file."""

import contextlib
import os
import sys
import time
import tracemalloc

import torch
from torch import nn

tool, output = sys.argv[1:]
torch.manual_seed(0)
torch.set_num_threads(1)
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 256, batch_first=True), 2)
model = nn.Sequential(nn.Embedding(1000, 128), encoder, nn.Linear(128, 1000))
optimizer = torch.optim.AdamW(model.parameters())


def watching():
    if tool == "memray":
        import memray

        return memray.Tracker(destination=memray.FileDestination(output + ".bin", overwrite=True))
    if tool == "torch.profiler":
        return torch.profiler.profile(profile_memory=True)
    if tool == "tracemalloc":
        tracemalloc.start()
    return contextlib.nullcontext()


with watching():
    started = time.perf_counter()
    for _ in range(300):
        tokens = torch.randint(1000, (8, 32))
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with open(output, "w") as file:
        print(time.perf_counter() - started, sys.executable, sep="\n", file=file)
    if tool == "torch.profiler":
        os._exit(0)  # what it takes to digest its events afterwards is not counted against it
