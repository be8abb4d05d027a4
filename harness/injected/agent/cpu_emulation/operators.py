"""Wraps each of ATen's CUDA kernels.

The wrappers sit at the dispatcher's BackendSelect key, the last before the kernel. A TorchDispatchMode would
be simpler, but PyTorch avoids in-place work while one is active, and so would use more memory.
"""

from __future__ import annotations

import re
import threading
from typing import Any, Callable, Iterable

import torch

from .guesses import Guesser
from .memory import COMPUTING, EXACT, GUESS, GUESSED, IDLE, LOST, READING, STEERING_GUESS, Memory
from .reads import Reader

Key = torch._C.DispatchKey
_BELOW = torch._C._dispatch_keyset_full_after(Key.BackendSelect)
_CPU = torch._C.DispatchKeySet(Key.CPU)
_set_compiler = torch._C._dynamo.eval_frame.set_eval_frame  # torch.compile's hook on every call

# They have a CUDA kernel, but write no values.
_LEFT_ALONE = re.compile(
    "as_strided|view|view_as_real|view_as_complex|_reshape_alias|unfold|resize_|set_|is_set_to|record_stream|"
    "is_pinned|_pin_memory|_assert_async"
)
# They launch kernels, but from code that all backends share.
_SHARED = ("aten::copy_",)
# They write their first argument without reading it.
_OVERWRITING = re.compile("(_foreach_)?(copy|zero)_|(fill|normal|uniform|random|bernoulli|exponential)_")
# Their CUDA kernels take the size of the result from the device, so they are done on the CPU alone.
_COUNTING = {"nonzero", "_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"}
# Slow, and worth nothing when their factors are guesses.
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "_addmm_activation"}
_NUMBER_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}

_registrations: list[object] = []  # they last only as long as their owner


class _Thread(threading.local):
    operator: Operator | None = None  # whose CUDA kernel is running
    mode = IDLE
    is_emulating = False


_thread = _Thread()


def _tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += [each for each in value if isinstance(each, torch.Tensor)]
    return found


def _as_tensor(number: complex, others: list[torch.Tensor]) -> torch.Tensor:
    """A number that C++ passed as a tensor reaches Python bare. This one promotes types as that one did."""
    tensor = torch.scalar_tensor(number, dtype=_NUMBER_TYPES[type(number)], device="cpu")
    if others and torch.result_type(others[-1], tensor) != torch.result_type(others[-1], number):
        return torch.scalar_tensor(number, dtype=torch.result_type(others[-1], number), device="cpu")
    return tensor


class Call:
    """The arguments of one call of an operator, by what the operator does with them."""

    def __init__(self, operator: Operator, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:  # noqa: ANN401
        self.keys, self.args, self.kwargs = keys, args, kwargs
        named = dict(zip(operator.parameters, args), **kwargs)
        self.read = _tensors_in(value for name, value in named.items() if name not in operator.overwritten)
        self.changed = _tensors_in(value for name, value in named.items() if name in operator.changed)
        self.overwritten = _tensors_in(value for name, value in named.items() if name in operator.overwritten)
        self.generator = named.get("generator")

    def made_in(self, result: object) -> list[torch.Tensor]:
        returned = _tensors_in(result if isinstance(result, tuple) else (result,))
        return [each for each in returned if not any(each is changed for changed in self.changed)]


class Operator:
    def __init__(self, name: str, memory: Memory, reader: Reader, guesser: Guesser | None) -> None:
        self.memory, self.reader, self.guesser = memory, reader, guesser
        self.name, _, overload = name[len("aten::") :].partition(".")
        operator = getattr(getattr(torch.ops.aten, self.name), overload or "default")
        self.redispatch = _redispatcher(operator, name)
        arguments = operator._schema.arguments
        written = [each for each in arguments if each.alias_info is not None and each.alias_info.is_write]
        self.parameters = [each.name for each in arguments]
        self.tensor_places = [place for place, each in enumerate(arguments) if str(each.type) == "Tensor"]
        self.changed = {each.name for each in written}
        self.overwritten = {
            each.name for each in written if each.kwarg_only or _OVERWRITING.fullmatch(self.name)
        }
        self.is_view = any(each.alias_info is not None for each in operator._schema.returns)
        self.is_random = torch.Tag.nondeterministic_seeded in operator.tags
        self.is_on_cpu_too = torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, "CPU")
        # What the others read of the device, they only check.
        self.follows_values = torch.Tag.dynamic_output_shape in operator.tags

    def __call__(self, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:  # noqa: ANN401
        for place in self.tensor_places:
            if place < len(args) and type(args[place]) in _NUMBER_TYPES:
                args = (*args[:place], _as_tensor(args[place], _tensors_in(args)), *args[place + 1 :])
        backend = keys.highestPriorityTypeId()
        is_watched = backend == Key.CUDA or (backend == Key.CPU and self.memory.guessed_on_host)
        if _thread.is_emulating or not is_watched:
            return self.redispatch(keys, *args, **kwargs)
        _thread.is_emulating = True
        try:
            call = Call(self, keys, args, kwargs)
            if self.name == "_local_scalar_dense":
                return self.read_number(call)
            if self.name == "equal":
                return self.compare(call)
            if backend == Key.CPU:
                return self.run_on_host(call)
            if self.name == "copy_" and not args[0].is_cuda:
                return self.copy_to_host(call)
            return self.count_on_cpu(call) if self.name in _COUNTING else self.run_and_repeat(call)
        finally:
            _thread.is_emulating = False

    def run_kernel(self, call: Call, mode: int) -> Any:  # noqa: ANN401
        outer, outer_mode = _thread.operator, _thread.mode
        _thread.operator, _thread.mode, _thread.is_emulating = self, mode, False
        blind_reads = self.memory.set_operation(mode)
        try:
            return self.redispatch(call.keys, *call.args, **call.kwargs)
        finally:
            _thread.operator, _thread.mode, _thread.is_emulating = outer, outer_mode, True
            if self.memory.set_operation(outer_mode) != blind_reads:
                self.reader.note(STEERING_GUESS if self.follows_values else GUESS)

    def are_exact(self, tensors: list[torch.Tensor]) -> bool:
        return all(self.memory.is_exact(each) for each in tensors)

    def read_number(self, call: Call) -> object:
        number = self.run_kernel(call, READING)
        if _thread.operator is None or _thread.operator.follows_values:
            self.reader.read(call.read, number)
        return number

    def compare(self, call: Call) -> object:
        first, second = call.read
        are_equal = self.run_kernel(call, READING)
        if first.is_cuda:
            are_equal = first.shape == second.shape  # large tensors are all zeros
            if are_equal and self.memory.are_small(call.read):
                are_equal = self.redispatch(_CPU, *map(self.mirrored, call.read))
        self.reader.read(call.read, are_equal)
        return are_equal

    def copy_to_host(self, call: Call) -> object:
        result = self.run_kernel(call, READING)
        is_exact = self.are_exact(call.read)
        self.memory.settle(call.args[0], EXACT if is_exact else GUESSED)
        if self.guesser and not is_exact:
            self.guesser.vary_copy(call.args[0])
        if _thread.operator is None or _thread.operator.name != "copy_":
            self.reader.copied(is_exact)
        return result

    def run_on_host(self, call: Call) -> object:
        """Passes the mark of a guess on through the program's own work on the CPU."""
        is_exact = self.are_exact(call.read)
        result = self.redispatch(call.keys, *call.args, **call.kwargs)
        if not is_exact:
            for tensor in call.changed + call.made_in(result):
                self.memory.settle(tensor, GUESSED)
            if self.follows_values:
                self.reader.sized()
            self.vary(call, call.made_in(result), is_lost=False)
        return result

    def vary(self, call: Call, made: list[torch.Tensor], is_lost: bool) -> None:
        if self.guesser and not self.is_view:
            for tensor in made:
                self.guesser.vary(self.name, call.read, tensor, is_lost)

    def count_on_cpu(self, call: Call) -> object:
        is_exact = self.are_exact(call.read)
        if not is_exact:
            self.reader.sized()
        device = call.args[0].device
        outputs = {name: torch.empty(0, dtype=call.kwargs[name].dtype, device="cpu") for name in self.changed}
        found = self.redispatch(_CPU, *map(self.mirrored, call.args), **{**call.kwargs, **outputs})
        results: list[torch.Tensor] = []
        for values in _tensors_in([found]):
            fresh = not call.changed
            result = (
                torch.empty(0, dtype=values.dtype, device=device) if fresh else call.changed[len(results)]
            )
            result.resize_(values.shape)
            if self.memory.are_small([result]):
                self.memory.mirror(result).copy_(values)
                self.memory.settle(result, EXACT if is_exact else GUESSED)
            else:
                self.memory.settle(result, LOST)
            results.append(result)
        return tuple(results) if isinstance(found, tuple) else results[0]

    def run_and_repeat(self, call: Call) -> object:
        memory = self.memory
        is_small = memory.are_small(call.read + call.changed)
        is_exact = is_small and self.are_exact(call.read)
        # The kernel may call other operators, whose emulation would leave the work half done.
        saved = [(each, memory.save(each)) for each in call.changed] if is_small else []
        result = self.run_kernel(call, COMPUTING)
        made = call.made_in(result)
        is_worth_it = self.is_on_cpu_too and (is_exact or self.name not in _PRODUCTS)
        if is_small and is_worth_it and memory.are_small(made + call.changed):
            for tensor, content in saved:
                memory.restore(tensor, content)
            try:
                self.repeat(call, made, EXACT if is_exact else GUESSED)
                self.vary(call, [] if is_exact else made, is_lost=False)
                return result
            except (RuntimeError, IndexError, ValueError):
                pass  # the CPU lacks this case, or a guess is out of range
        for tensor in call.changed:
            is_kept = memory.are_small([tensor]) and not any(tensor is each for each in call.overwritten)
            memory.settle(tensor, GUESSED if is_kept else LOST)
        for tensor in made:
            memory.settle(tensor, LOST)
        self.vary(call, made, is_lost=True)
        return result

    def repeat(self, call: Call, made: list[torch.Tensor], how: int) -> None:
        args = [self.mirrored(value) for value in call.args]
        kwargs = {name: self.mirrored(value) for name, value in call.kwargs.items()}
        if self.name in _PRODUCTS and not call.changed and made[0].element_size() == 2:
            args = [
                each.float() if isinstance(each, torch.Tensor) else each for each in args
            ]  # many times faster
        on_cpu = Call(self, _CPU, tuple(args), kwargs)
        for tensor in call.changed:
            self.memory.settle(
                tensor, GUESSED
            )  # so that its pages are accounted for, should this fail midway
        computed = on_cpu.made_in(
            self.draw(call, on_cpu) if self.is_random else self.redispatch(_CPU, *args, **kwargs)
        )
        if len(computed) != len(made):
            raise ValueError("the CPU's results are not the device's")
        for tensor, values in zip(made, computed):
            # A guessed loss of 0/0 would send the program down its path for divergence.
            is_undefined = how == GUESSED and values.dim() == 0 and not values.isfinite()
            if values.shape != tensor.shape or is_undefined:
                self.memory.settle(tensor, LOST)
            else:
                self.memory.mirror(tensor).copy_(values)
                self.memory.settle(tensor, how)
        for tensor in call.changed:
            self.memory.settle(tensor, how)

    def draw(self, call: Call, on_cpu: Call) -> object:
        """Not a GPU's numbers, but they follow its generator, and leave the CPU's as it was."""
        device = next(each for each in call.read + call.changed if each.is_cuda).device
        generator = call.generator or torch.cuda.default_generators[device.index]
        state = torch.default_generator.get_state()
        torch.default_generator.manual_seed(hash((generator.initial_seed(), generator.get_offset())))
        try:
            return self.redispatch(_CPU, *on_cpu.args, **on_cpu.kwargs)
        finally:
            torch.default_generator.set_state(state)

    def mirrored(self, value: object) -> object:
        if isinstance(value, torch.Tensor):
            return self.memory.mirror(value)
        if isinstance(value, (list, tuple)):
            return [self.mirrored(each) for each in value]
        return None if isinstance(value, torch.Generator) else value


def _redispatcher(operator: Any, name: str) -> Callable[..., Any]:  # noqa: ANN401
    if hasattr(operator, "redispatch"):
        return operator._handle.redispatch_boxed  # type: ignore[no-any-return]

    def call_kernel(keys: Any, *args: object, **kwargs: object) -> object:  # noqa: ANN401
        """Before torch 2.4, a kernel can be called only by the very key that it was registered for."""
        own = keys.highestPriorityTypeId()
        choices = (own, Key.CompositeExplicitAutogradNonFunctional, Key.CompositeExplicitAutograd)
        key = next(
            (each for each in choices if torch._C._dispatch_has_kernel_for_dispatch_key(name, each)), own
        )
        return operator._op_dk(key, *args, **kwargs)

    return call_kernel


class _Wrapper:
    """Makes its Operator on first use, since a program calls few of the many."""

    __slots__ = ("guesser", "memory", "name", "operator", "reader")

    def __init__(self, name: str, memory: Memory, reader: Reader, guesser: Guesser | None) -> None:
        self.name, self.memory, self.reader, self.guesser = name, memory, reader, guesser
        self.operator: Operator | None = None

    def with_keys(self, keys: Any, /, *args: object, **kwargs: object) -> object:  # noqa: ANN401
        compiler = _set_compiler(None)
        try:
            with torch._C.DisableTorchFunction():
                if self.operator is None:
                    self.operator = Operator(self.name, self.memory, self.reader, self.guesser)
                return self.operator(keys & _BELOW, args, kwargs)
        finally:
            _set_compiler(compiler)

    def without_keys(self, /, *args: object, **kwargs: object) -> object:
        keys = _CPU
        for tensor in _tensors_in((*args, *kwargs.values())):
            keys |= torch._C._dispatch_keys(tensor)
        return self.with_keys(keys, *args, **kwargs)


def intercept(memory: Memory, reader: Reader, guesser: Guesser | None) -> None:
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    # Those that already have a kernel at the key make tensors, and fill them through other operators.
    names = {*registered("CUDA"), *_SHARED} - set(registered("BackendSelect"))
    library = torch.library.Library("aten", "IMPL")
    _registrations.append(library)
    for name in sorted(names):
        namespace, _, overload = name.partition("::")
        if namespace != "aten" or _LEFT_ALONE.fullmatch(overload.partition(".")[0]):
            continue
        wrapper = _Wrapper(name, memory, reader, guesser)
        if hasattr(torch._ops.OpOverload, "redispatch"):
            library.impl(overload, wrapper.with_keys, "BackendSelect", with_keyset=True)
        else:
            library.impl(overload, wrapper.without_keys, "BackendSelect")
