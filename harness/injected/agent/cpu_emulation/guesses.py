"""Other guesses than zeros, for the runs that show whether the program's memory depends on them."""

from __future__ import annotations

import collections
import math
import os
import re

import torch

from .memory import GUESSED, Memory
from .reads import line_of, reading_frame

_FINITENESS = re.compile("isnan|isinf|isfinite")


class Guesser:
    """Makes losses and scores fall or rise as a run goes on, and all else that is small and lost random."""

    def __init__(self, memory: Memory, course: str) -> None:
        self.memory = memory
        self.rises = course == "rising"
        self.generator = torch.Generator().manual_seed(1 + self.rises)
        self.calls: collections.Counter[object] = collections.Counter()

    def step_of(self, name: str, tensor: torch.Tensor) -> int:
        """The calls of one operator on one width stand in for the steps, whatever the batch."""
        key = (name, tensor.dim(), tensor.shape[-1:] if tensor.dim() > 1 else None)
        self.calls[key] += 1
        return self.calls[key]

    def level(self, step: int) -> float:
        return math.sqrt(step) / 4 if self.rises else 16 / (1 + step)

    def vary(self, name: str, read: list[torch.Tensor], result: torch.Tensor, is_lost: bool) -> None:
        """`result` is a guess. It is zeros if it is lost, and else computed from other guesses."""
        if not read or result.numel() == 0 or not self.memory.are_small([result]):
            return
        source = max(read, key=torch.Tensor.numel)
        terms = source.numel() // result.numel()
        is_total = result.numel() == 1 and terms > 1
        values = self.memory.mirror(result)
        if result.is_floating_point() and result.element_size() > 1 and (is_total or is_lost):
            level = self.level(self.step_of(name, source))
            values.fill_(level) if is_total else self.scatter(values, level)
        elif name == "sum" and is_total and source.dtype == torch.bool:
            step = self.step_of(name, source)
            values.fill_(terms * (step if self.rises else 8) // (step + 8))
        elif is_lost and result.dtype in (torch.int32, torch.int64) and terms > 1:
            values.random_(terms, generator=self.generator)  # in range as an index, and as a count
        elif is_lost and result.dtype == torch.bool and not _FINITENESS.search(line_of(reading_frame())):
            values.fill_(self.rises)
        else:
            return
        self.memory.settle(result, GUESSED)

    def vary_copy(self, copy: torch.Tensor) -> None:
        """Of a large tensor, which has no values on the device."""
        if copy.is_floating_point() and copy.element_size() > 1 and not self.memory.are_small([copy]):
            self.scatter(copy, self.level(self.step_of("copy", copy)))

    def scatter(self, values: torch.Tensor, level: float) -> None:
        values.uniform_(0, level, generator=self.generator)


def chosen_guesser(memory: Memory) -> Guesser | None:
    course = os.environ.get("MEMBISECT_VIRTUAL_GPU_GUESSES")
    return Guesser(memory, course) if course else None
