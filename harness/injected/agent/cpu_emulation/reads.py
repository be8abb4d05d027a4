"""Counts what the program reads of the device, with the place of each guess."""

from __future__ import annotations

import linecache
import os
import sys
from types import FrameType
from typing import Callable

import torch

from .memory import GUESS, STEERING_GUESS, TRUE_GUESS, USED_GUESS, Memory

_TORCH = os.path.dirname(torch.__file__)
# Frames in these only pass a read on to their caller.
_GO_BETWEENS = (
    os.path.dirname(__file__),
    os.path.join(_TORCH, "_tensor.py"),
    os.path.join(_TORCH, "_ops.py"),
)
# Printing, saving, and the scaler's search for overflows, where the guess is "none", as in most real steps.
_HARMLESS_FILES = tuple(
    os.path.join(_TORCH, name)
    for name in ("_tensor_str.py", "storage.py", "amp/grad_scaler.py", "cuda/amp/grad_scaler.py")
)


def reading_frame() -> FrameType | None:
    """None on a thread of the autograd engine."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_GO_BETWEENS):
        frame = frame.f_back
    return frame


def line_of(frame: FrameType | None) -> str:
    return "" if frame is None else linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()


class Reader:
    def __init__(self, memory: Memory, is_library: Callable[[str], bool]) -> None:
        self.memory = memory
        self.is_library = is_library

    def note(self, kind: int) -> None:
        frame = reader = reading_frame()
        while frame is not None and not self.is_users(frame.f_code.co_filename):
            frame = frame.f_back
        site = "" if frame is None else f"{os.path.abspath(frame.f_code.co_filename)}:{frame.f_lineno}"
        name = "backward"
        if reader is not None:
            code = reader.f_code
            name = getattr(code, "co_qualname", code.co_name)
            if reader is not frame:
                name += f"\n{code.co_filename.rpartition('-packages/')[2]}:{reader.f_lineno}"
            if code.co_filename in _HARMLESS_FILES:
                kind = GUESS
        self.memory.note(kind, os.fsencode(site), os.fsencode(name))

    def is_users(self, path: str) -> bool:
        return not path.startswith("<") and not self.is_library(os.path.abspath(path))

    def copied(self, is_exact: bool) -> None:
        if is_exact:
            self.memory.note_exact_read()
        else:
            self.note(USED_GUESS)

    def sized(self) -> None:
        """A guess gave a tensor its shape."""
        self.note(STEERING_GUESS)

    def read(self, tensors: list[torch.Tensor], value: object) -> None:
        """One number, through item(), bool(), int(), float(), an index, or PyTorch's own C++."""
        if all(map(self.memory.is_exact, tensors)):
            if tensors[0].is_cuda:
                self.memory.note_exact_read()
        elif self.is_waited_for():
            self.note(STEERING_GUESS)
        else:
            self.note(TRUE_GUESS if value is True else USED_GUESS)

    def is_waited_for(self) -> bool:
        """Such a loop may never end."""
        frame = reading_frame()
        return (
            frame is not None
            and self.is_users(frame.f_code.co_filename)
            and line_of(frame).startswith("while ")
        )
