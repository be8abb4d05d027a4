"""Counts what the program reads of the device, and tells guesses that steer it from those that it logs."""

from __future__ import annotations

import copyreg
import os
import sys
import threading
from types import FrameType
from typing import Any, Callable

import torch

from .fates import Fate, fate_at
from .memory import GUESS, STEERING_GUESS, Memory

_TORCH = os.path.dirname(torch.__file__)
# Frames in these only pass a read on to their caller.
_GO_BETWEENS = (
    os.path.dirname(__file__),
    os.path.join(_TORCH, "_tensor.py"),
    os.path.join(_TORCH, "_ops.py"),
)
# Printing; and the scaler's search for overflows, to which the guess is "none", as in most real steps.
_HARMLESS_FILES = (os.path.join(_TORCH, "_tensor_str.py"), os.path.join("amp", "grad_scaler.py"))


class _Thread(threading.local):
    is_converting = False


class Reader:
    def __init__(self, memory: Memory, is_library: Callable[[str], bool]) -> None:
        self.memory = memory
        self.is_library = is_library
        self.thread = _Thread()

    def note(self, steers: bool) -> None:
        frame = _reading_frame()
        function = frame.f_code.co_name if frame is not None else "backward"
        steers = steers and not (frame is not None and frame.f_code.co_filename.endswith(_HARMLESS_FILES))
        while frame is not None and not self.is_users(frame.f_code.co_filename):
            frame = frame.f_back
        site = "" if frame is None else f"{os.path.abspath(frame.f_code.co_filename)}:{frame.f_lineno}"
        self.memory.note(STEERING_GUESS if steers else GUESS, os.fsencode(site), os.fsencode(function))

    def is_users(self, path: str) -> bool:
        return not path.startswith("<") and not self.is_library(os.path.abspath(path))

    def copied(self, is_exact: bool) -> None:
        """What becomes of a tensor on the host shows when a number is taken from it."""
        if self.thread.is_converting:
            return
        if is_exact:
            self.memory.note_exact_read()
        else:
            self.note(steers=False)

    def sized(self) -> None:
        """A guess gave a tensor its shape."""
        self.note(steers=True)

    def read(self, tensors: list[torch.Tensor]) -> None:
        """One number, through bool(), int(), float(), an index, or PyTorch's own C++."""
        if self.thread.is_converting:
            return
        if not all(map(self.memory.is_exact, tensors)):
            self.note_guess(tensors[0], _fate() >= Fate.ESCAPES)
        elif tensors[0].is_cuda:
            self.memory.note_exact_read()

    def note_guess(self, tensor: torch.Tensor, steers: bool) -> None:
        if steers or tensor.is_cuda:  # one on the host was counted when it was copied there
            self.note(steers)

    def watch_conversions(self) -> None:
        GuessedFloat.reader = self
        for name in ("item", "tolist", "numpy"):
            setattr(torch.Tensor, name, self.watched(getattr(torch.Tensor, name)))

    def watched(self, convert: Callable[..., Any]) -> Callable[..., Any]:
        def convert_and_note(tensor: torch.Tensor, *args: object, **kwargs: object) -> object:
            if self.thread.is_converting or not self.holds_guesses(tensor):
                return convert(tensor, *args, **kwargs)
            self.thread.is_converting = True
            try:
                value = convert(tensor, *args, **kwargs)
            finally:
                self.thread.is_converting = False
            if convert.__name__ == "numpy":
                self.note_guess(tensor, _fate() is Fate.DECIDES)
            else:
                self.note_guess(tensor, not tensor.is_floating_point() and _fate() is not Fate.LOGGED)
            return _followed(value)

        # A pickle then names torch's own method.
        convert_and_note.__name__ = convert.__name__
        convert_and_note.__module__, convert_and_note.__qualname__ = "torch", f"Tensor.{convert.__name__}"
        return convert_and_note

    def holds_guesses(self, tensor: torch.Tensor) -> bool:
        # Fake, distributed and batched tensors have no memory of their own.
        is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        return is_plain and torch._C._has_storage(tensor) and not self.memory.is_exact(tensor)


class _PickledAsFloat(type):
    """For a program that saves `type(loss)`."""


def _reduce_to_float(_: type) -> tuple[Callable[..., Any], tuple[float]]:
    return type, (0.0,)


copyreg.pickle(_PickledAsFloat, _reduce_to_float)


class GuessedFloat(float, metaclass=_PickledAsFloat):
    """Stays a guess through arithmetic, and tells when it is compared or made an integer."""

    __slots__ = ()
    reader: Reader

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (self.real,)


def _followed(value: object) -> object:
    if type(value) is list:
        return [_followed(each) for each in value]
    return GuessedFloat(value) if type(value) is float else value


def _follow(name: str) -> None:
    plain = getattr(float, name)

    def follow(number: float, *others: object) -> object:
        result = plain(number, *others)
        if isinstance(result, int) and _fate() is not Fate.LOGGED:  # a bool is one too
            GuessedFloat.reader.note(steers=True)
        return _followed(result)

    setattr(GuessedFloat, name, follow)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    _follow(f"__{_name}__")
    _follow(f"__r{_name}__")
for _name in (
    "neg",
    "pos",
    "abs",
    "round",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
    "bool",
    "int",
    "floor",
    "ceil",
):
    if hasattr(float, f"__{_name}__"):
        _follow(f"__{_name}__")


def _reading_frame() -> FrameType | None:
    """None on a thread of the autograd engine."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_GO_BETWEENS):
        frame = frame.f_back
    return frame


def _fate() -> Fate:
    frame = _reading_frame()
    return Fate.DECIDES if frame is None else fate_at(frame.f_code.co_filename, frame.f_lineno)
