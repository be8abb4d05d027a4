"""Trains a small transformer under the tool that is named, in turns with another process."""

import contextlib
import os
import sys
import time
import tracemalloc

import torch
from torch import nn

tool, output, my_turn, their_turn = sys.argv[1:]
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


def take_turns(mine, theirs):
    theirs.write(b".")
    mine.read(1)


with open(my_turn, "r+b", buffering=0) as mine, open(their_turn, "r+b", buffering=0) as theirs, watching():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if tool == "bare":
        take_turns(mine, theirs)
    else:
        mine.read(1)
    seconds, started = 0, time.perf_counter()
    for step in range(1, 301):
        tokens = torch.randint(1000, (8, 32))
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 5 == 0:
            seconds += time.perf_counter() - started
            if step < 300:
                take_turns(mine, theirs)
            started = time.perf_counter()
    with open(output, "w") as file:
        print(seconds, file=file)
    if tool != "bare":
        take_turns(mine, theirs)  # so that its exit does not run beside the other's last steps
    else:
        theirs.write(b".")
    if tool == "torch.profiler":
        os._exit(0)  # what it takes to digest its events afterwards is not counted against it
