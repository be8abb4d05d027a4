"""Tells the probe what each live tensor is for, at the end of a diagnostic run."""

from __future__ import annotations

import collections
import contextlib
import gc
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Iterable, Iterator

from . import references
from .references import Node

if TYPE_CHECKING:
    from .retainer_finder import Ledger

PARAMETER, GRADIENT, OPTIMIZER, ACTIVATION, TEMPORARY, KEPT = range(1, 7)  # model/block_role.hpp


def data_address(tensor: Any) -> int:  # noqa: ANN401
    try:
        tensor = references.namespace_of(tensor).get("_local_tensor", tensor)  # of a DTensor
        return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())
    except Exception:  # sparse, nested and subclassed tensors have none
        return 0


def gradient_of(tensor: Any) -> object:  # noqa: ANN401
    with contextlib.suppress(Exception):
        return tensor.grad if tensor.is_leaf else None
    return None


def add_graph_behind(tensor: object, graph: set[Any]) -> None:
    """Adds the autograd nodes from which it was computed."""
    waiting: list[Any] = []
    with contextlib.suppress(Exception):
        waiting.append(getattr(tensor, "grad_fn", None))
    while waiting:
        function = waiting.pop()
        if function is not None and function not in graph:
            graph.add(function)
            with contextlib.suppress(Exception):
                waiting += [parent for parent, _ in function.next_functions]


class BlockRoles:
    """A block keeps the first role that it is given."""

    def __init__(self, ledger: Ledger, torch: ModuleType) -> None:
        self.ledger = ledger
        self.torch = torch

    def assign(self, groups_of_variables: Iterable[list[Node]], is_peak: bool) -> None:
        objects = gc.get_objects()
        tensors = _instances(objects, self.torch.Tensor)
        optimizers = _instances(objects, self.torch.optim.Optimizer)
        del objects
        self.name_modules()
        trained = [each for one in optimizers for group in one.param_groups for each in group["params"]]
        self.mark(_instances(tensors, self.torch.nn.Parameter) + trained, PARAMETER)
        self.mark([gradient_of(each) for each in tensors], GRADIENT)
        self.mark([each for one in optimizers for each in _leaves_of(one.state)], OPTIMIZER)
        graph: set[Any] = set()
        for tensor in tensors:
            add_graph_behind(tensor, graph)
        self.mark_saved(graph)
        # A custom autograd function keeps its other arguments as attributes.
        contexts = [Node(each, None, "ctx") for each in graph if references.namespace_of(each)]
        unclaimed = {id(each): each for each in tensors if self.ledger.lacks_role(data_address(each))}
        self.mark_kept(unclaimed, (group + contexts for group in groups_of_variables))
        self.mark(list(unclaimed.values()), TEMPORARY if is_peak else KEPT)

    def mark(self, values: list[Any], role: int) -> None:
        for tensor in _instances(values, self.torch.Tensor):
            self.ledger.set_role(data_address(tensor), role)

    def name_modules(self) -> None:
        waiting = [self.torch.nn.Module]
        while waiting:
            kind = waiting.pop()
            waiting += type.__subclasses__(kind)
            forward = vars(kind).get("forward")
            while isinstance(forward, FunctionType):
                self.ledger.name_module(id(forward.__code__), kind.__name__.encode(errors="replace"))
                forward = vars(forward).get("__wrapped__")

    def mark_saved(self, graph: set[Any]) -> None:
        """Reading a saved tensor may recompute it. Packing shows it, and is refused where that would be."""

        def pack(tensor: object) -> object:
            self.ledger.set_role(data_address(tensor), ACTIVATION)
            return tensor

        names: dict[type, list[str]] = {}
        for function in graph:
            if type(function) not in names:
                names[type(function)] = [name for name in dir(function) if name.startswith("_raw_saved_")]
            for name in names[type(function)]:
                with contextlib.suppress(RuntimeError):  # backward has freed it
                    for saved in _leaves_of(getattr(function, name)):
                        with contextlib.suppress(RuntimeError, AttributeError):
                            saved.register_hooks(pack, lambda tensor: tensor)

    def mark_kept(self, unclaimed: dict[int, Any], groups_of_variables: Iterable[list[Node]]) -> None:
        walk = references.Walk(lambda _: [])
        walk.seen.add(id(unclaimed))
        for roots in groups_of_variables:
            # What only torch's own functions have is gone when they return.
            for nodes in (walk.visit([root for root in roots if root.package != "torch"]), None):
                for node in nodes or walk.visit_rings():
                    if not unclaimed:
                        return
                    if unclaimed.pop(id(node.value), None) is None:
                        continue
                    address = data_address(node.value)
                    if self.ledger.lacks_holder(address):
                        holder = _holder_of(node).replace("\0", "")[:200]
                        self.ledger.name_holder(address, holder.encode(errors="replace"))
                    self.ledger.set_role(address, KEPT)


def _instances(values: list[Any], kind: type) -> list[Any]:
    """Not isinstance(), which would run a proxy's code."""
    return [each for each in values if issubclass(type(each), kind)]


def _leaves_of(value: object) -> Iterator[Any]:
    if isinstance(value, (dict, list, tuple)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves_of(each)
    else:
        yield value


def _holder_of(node: Node) -> str:
    """The innermost attribute that leads to it, such as DynamicCache.key_cache, or else its variable."""
    chain = node.chain()
    for position in reversed(range(len(chain) - 1)):
        owner = chain[position].value
        if issubclass(type(owner), (dict, list, tuple, set, collections.deque)):
            continue
        below = {id(link.value) for link in chain[position + 1 :]}
        attributes = references.namespace_of(owner)
        buffers = attributes.get("_buffers")  # of a module
        for name, value in (*(buffers.items() if isinstance(buffers, dict) else ()), *attributes.items()):
            if id(value) in below:
                return f"{type(owner).__name__}.{name}"
    return references.describe(chain[0])
