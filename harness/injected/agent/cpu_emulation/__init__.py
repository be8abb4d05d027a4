"""Gives small tensors on the virtual GPU their real values, and counts the reads of all others.

No kernel runs on the virtual GPU. So after each operator has done its allocating there, this package does
it again on the CPU, in the host pages behind the same addresses.
"""

from __future__ import annotations

import os
from typing import Callable

import torch

from . import guesses, operators, reads
from .memory import Memory


def install(is_library: Callable[[str], bool]) -> None:
    def start() -> None:
        memory = Memory()
        operators.intercept(memory, reads.Reader(memory, is_library), guesses.chosen_guesser(memory))

    # A process that never uses the GPU, such as torchrun, is spared the cost.
    torch.cuda._lazy_call(start)


def hide_from_compiler() -> None:
    """Else torch.compile would take the emulation, as it runs between two graphs, for part of the model."""
    rules = getattr(torch._dynamo, "trace_rules", None) or torch._dynamo.skipfiles
    rules.SKIP_DIRS.append(os.path.dirname(__file__) + os.sep)
    rules._recompile_re()
