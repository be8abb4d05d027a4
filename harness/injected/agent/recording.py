"""Loads the recorder, and tells it of what passes LibTorch's dispatcher by."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import threading
from typing import Any, Callable, Iterable

import torch

from .patching import patch

EMPTY_CACHE, CLEAR_AUTOCAST_CACHE, PUSH_HOOKS, POP_HOOKS, COMPILE, END = range(6)  # Notice

_recorder = ctypes.PyDLL(os.environ["MEMBISECT_COMPANION"])


def _array(numbers: Iterable[int]) -> tuple[object, ctypes.c_size_t]:
    listed = list(numbers)
    return (ctypes.c_int64 * len(listed))(*listed), ctypes.c_size_t(len(listed))


def _tensors(values: Iterable[object]) -> tuple[object, ctypes.c_size_t]:
    return _array(value._cdata if isinstance(value, torch.Tensor) else 0 for value in values)


def _after(name: str, then: Callable[..., object]) -> None:
    """Has `then` called with the function's result and arguments, if this torch has the function."""

    def telling(function: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(function)
        def call_and_tell(*args: object, **kwargs: object) -> object:
            result = function(*args, **kwargs)
            then(result, *args, **kwargs)
            return result

        return call_and_tell

    patch(torch, name, telling)


def _patch_or_fail(name: str, wrap: Callable[[Any], object]) -> None:
    """No recording is better than one that lacks these."""
    if not patch(torch, name, wrap):
        raise RuntimeError(f"membisect cannot record torch {torch.__version__}, which has no torch.{name}")


def _notice(what: int) -> Callable[..., object]:
    return lambda *_, **__: _recorder.membisect_notice(what)


class _Engine:
    """Stands before autograd's own."""

    def __init__(self, engine: Any) -> None:  # noqa: ANN401
        self.engine = engine

    def __getattr__(self, name: str) -> object:
        return getattr(self.engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> object:  # noqa: ANN401
        names = "tensors", "grad_tensors", "keep_graph", "create_graph", "inputs", "", "accumulate_grad"
        call = dict(zip(names, args), **kwargs)
        is_outermost = _recorder.membisect_begin_backward(
            *_tensors(call["tensors"]),
            *_tensors(call["grad_tensors"]),
            *_tensors(call.get("inputs") or ()),
            *(bool(call.get(name)) for name in ("keep_graph", "create_graph", "accumulate_grad")),
        )
        results, has_failed = None, True
        try:
            results, has_failed = self.engine.run_backward(*args, **kwargs), False
            return results
        finally:
            if is_outermost:
                _recorder.membisect_end_backward(*_tensors(results or ()), has_failed)


def _note_group(
    made: object, size: int, rank: int | None, ranks: list[int], *_: object, **__: object
) -> None:
    group = made[0] if isinstance(made, tuple) else made
    address = 0
    if isinstance(group, torch._C._distributed_c10d.ProcessGroup):
        # pybind11 keeps the C++ object's address right after Python's own header.
        address = ctypes.c_int64.from_address(id(group) + object.__basicsize__).value
    _recorder.membisect_group(ctypes.c_int64(address), rank or 0, *_array(ranks or range(size)))


class _Thread(threading.local):
    saved: tuple[object, ...] = ()


_thread = _Thread()


def _note_saved(_result: object, _context: object, *saved: object) -> None:
    _thread.saved = saved


def _linking(bound_apply: Any) -> object:  # noqa: ANN401
    """A custom autograd function's forward operators are recorded; this adds what it joins and saves."""
    apply = bound_apply.__func__

    def apply_and_link(cls: type, /, *args: object, **kwargs: object) -> object:
        outer, _thread.saved = _thread.saved, ()
        try:
            result = apply(cls, *args, **kwargs)
            _recorder.membisect_link(
                cls.__name__.encode(),
                *_tensors(each for each in args if isinstance(each, torch.Tensor) and each.requires_grad),
                *_tensors(result if isinstance(result, tuple) else (result,)),
                *_tensors(_thread.saved),
            )
            return result
        finally:
            _thread.saved = outer

    apply_and_link.__name__ = "apply"  # by which a method is pickled
    return classmethod(apply_and_link)


def _watching_data(data: Any) -> property:  # noqa: ANN401
    """`kept.append(loss.data)` keeps memory, and `parameter.data = ...` frees it, with no operator."""

    def get_data(tensor: torch.Tensor) -> object:
        alias = data.__get__(tensor)
        _recorder.membisect_data(*_tensors((alias,)), False)
        return alias

    def set_data(tensor: torch.Tensor, value: object) -> None:
        data.__set__(tensor, value)
        _recorder.membisect_data(*_tensors((tensor,)), True)

    return property(get_data, set_data)


def _compile_nothing(model: object = None, **_: object) -> object:
    _recorder.membisect_notice(COMPILE)
    return _compile_nothing if model is None else model


def start() -> None:
    _recorder.membisect_start(os.fsencode(os.environ["MEMBISECT_RECORDING"]), torch.__version__.encode())
    ctypes.pythonapi.membisect_watch_loops(_recorder.membisect_iteration)
    atexit.register(_notice(END))
    _patch_or_fail("autograd.Variable._execution_engine", _Engine)
    _patch_or_fail("autograd.Function.apply", _linking)
    _patch_or_fail("Tensor.data", _watching_data)
    _after("autograd.function.FunctionCtx.save_for_backward", _note_saved)
    _after("_C._cuda_emptyCache", _notice(EMPTY_CACHE))
    _after("_C._accelerator_emptyCache", _notice(EMPTY_CACHE))
    _after("clear_autocast_cache", _notice(CLEAR_AUTOCAST_CACHE))
    _after("_C._autograd._push_saved_tensors_default_hooks", _notice(PUSH_HOOKS))
    _after("_C._autograd._pop_saved_tensors_default_hooks", _notice(POP_HOOKS))
    _after("distributed.distributed_c10d._new_process_group_helper", _note_group)
    # Compiled kernels pass no dispatcher, so their regions would leave nothing to replay.
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    patch(torch, "compile", lambda _: _compile_nothing)
