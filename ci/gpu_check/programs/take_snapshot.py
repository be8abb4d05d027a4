"""Runs a program without membisect, and prints its peaks: take_snapshot.py PROGRAM [SNAPSHOT]"""

import runpy
import sys

import torch
from nvidia import say

program, *snapshot = sys.argv[1:]
if snapshot:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=20_000)
sys.argv = [program]
runpy.run_path(program, run_name="__main__")
if snapshot:
    torch.cuda.memory._dump_snapshot(snapshot[0])
say(
    **{"cuda.allocated": torch.cuda.max_memory_allocated(), "cuda.reserved": torch.cuda.max_memory_reserved()}
)
