"""Loads the recorder, and tells it of what passes LibTorch's dispatcher by."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import threading
from typing import Any, Callable, Iterable

import torch

EMPTY_CACHE, CLEAR_AUTOCAST_CACHE, PUSH_HOOKS, POP_HOOKS, COMPILE, END = range(6)  # Notice

_recorder = ctypes.PyDLL(os.environ["MEMBISECT_COMPANION"])


def _array(numbers: Iterable[int]) -> tuple[object, ctypes.c_size_t]:
    listed = list(numbers)
    return (ctypes.c_int64 * len(listed))(*listed), ctypes.c_size_t(len(listed))


def _tensors(values: Iterable[object]) -> tuple[object, ctypes.c_size_t]:
    return _array(value._cdata if isinstance(value, torch.Tensor) else 0 for value in values)


def _after(owner: object, name: str, then: Callable[..., object]) -> None:
    """Has `then` called with the function's result and arguments, if this torch has the function."""
    function = getattr(owner, name, None)
    if function is None:
        return

    @functools.wraps(function)
    def call_and_tell(*args: object, **kwargs: object) -> object:
        result = function(*args, **kwargs)
        then(result, *args, **kwargs)
        return result

    setattr(owner, name, call_and_tell)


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


def _watch_functions() -> None:
    """A custom autograd function's forward operators are recorded; this adds what it joins and saves."""
    thread = _Thread()
    function = torch.autograd.Function
    apply = function.apply.__func__

    def apply_and_link(cls: type, /, *args: object, **kwargs: object) -> object:
        outer, thread.saved = thread.saved, ()
        try:
            result = apply(cls, *args, **kwargs)
            _recorder.membisect_link(
                cls.__name__.encode(),
                *_tensors(each for each in args if isinstance(each, torch.Tensor) and each.requires_grad),
                *_tensors(result if isinstance(result, tuple) else (result,)),
                *_tensors(thread.saved),
            )
            return result
        finally:
            thread.saved = outer

    apply_and_link.__name__ = "apply"  # by which a method is pickled
    function.apply = classmethod(apply_and_link)
    context = torch.autograd.function.FunctionCtx
    _after(context, "save_for_backward", lambda _, __, *saved: setattr(thread, "saved", saved))


def _watch_data() -> None:
    """`kept.append(loss.data)` keeps memory, and `parameter.data = ...` frees it, with no operator."""
    data = torch.Tensor.data

    def get_data(tensor: torch.Tensor) -> object:
        alias = data.__get__(tensor)
        _recorder.membisect_data(*_tensors((alias,)), False)
        return alias

    def set_data(tensor: torch.Tensor, value: object) -> None:
        data.__set__(tensor, value)
        _recorder.membisect_data(*_tensors((tensor,)), True)

    torch.Tensor.data = property(get_data, set_data)


def _compile_nothing(model: object = None, **_: object) -> object:
    _recorder.membisect_notice(COMPILE)
    return _compile_nothing if model is None else model


def start() -> None:
    _recorder.membisect_start(os.fsencode(os.environ["MEMBISECT_RECORDING"]), torch.__version__.encode())
    ctypes.pythonapi.membisect_watch_loops(_recorder.membisect_iteration)
    atexit.register(_notice(END))
    variable = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine)
    _watch_functions()
    _watch_data()
    _after(torch._C, "_cuda_emptyCache", _notice(EMPTY_CACHE))
    _after(torch._C, "_accelerator_emptyCache", _notice(EMPTY_CACHE))
    _after(torch, "clear_autocast_cache", _notice(CLEAR_AUTOCAST_CACHE))
    _after(torch._C._autograd, "_push_saved_tensors_default_hooks", _notice(PUSH_HOOKS))
    _after(torch._C._autograd, "_pop_saved_tensors_default_hooks", _notice(POP_HOOKS))
    _after(getattr(torch.distributed, "distributed_c10d", None), "_new_process_group_helper", _note_group)
    # Compiled kernels pass no dispatcher, so their regions would leave nothing to replay.
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    _compile_nothing.__module__, _compile_nothing.__qualname__ = "torch", "compile"  # for pickles
    torch.compile = _compile_nothing
