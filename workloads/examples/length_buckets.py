"""Ranks train on batches of clips that are bucketed by length, with the same number of clips in each.

Attention needs memory by the square of the length, so all goes well until one rank meets the rare longest
bucket. With --cured, a batch is split into pieces that need no more than a common one.

    torchrun --standalone --nproc-per-node 2 length_buckets.py
"""

import argparse
import contextlib
import os
import random

import torch
from torch import distributed, nn

parser = argparse.ArgumentParser()
parser.add_argument("--longest", type=int, default=2560, help="12288 fills a card of 16 GB")
parser.add_argument("--cured", action="store_true")
options = parser.parse_args()
CLIPS, WIDTH, STEPS = 16, 32, 200
COMMON_LENGTHS = (32, 64, 96, 128)
MOST_SCORES = CLIPS * max(COMMON_LENGTHS) ** 2


class Scorer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, 1)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        weights = (self.project(clips) @ clips.transpose(1, 2)).softmax(-1)
        return self.head(weights @ clips).mean(1)


on_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
distributed.init_process_group("nccl" if on_gpu else "gloo")
rank, ranks = distributed.get_rank(), distributed.get_world_size()
random.seed(0)
lengths = random.choices(COMMON_LENGTHS, k=STEPS * ranks)
lengths[150 * ranks + ranks - 1] = options.longest

model = nn.parallel.DistributedDataParallel(Scorer().to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for length in lengths[rank::ranks]:
    pieces = torch.randn(CLIPS, length, WIDTH).split(
        max(1, MOST_SCORES // length**2) if options.cured else CLIPS
    )
    optimizer.zero_grad()
    for piece in pieces:
        with contextlib.nullcontext() if piece is pieces[-1] else model.no_sync():
            (model(piece.to(device)).square().sum() / CLIPS).backward()
    optimizer.step()
distributed.destroy_process_group()
