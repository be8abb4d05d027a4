"""The shortest chain of references from a variable to each object, and names for the links."""

from __future__ import annotations

import collections
import gc
import sys
from types import FrameType, FunctionType, ModuleType
from typing import Any, Callable, Iterator

# With this share of the weight under one child, that child is the holder rather than its parent.
_MOST = 0.7


class Node:
    __slots__ = ("name", "package", "parent", "scope", "value")

    def __init__(
        self, value: object, parent: Node | None, name: str = "", scope: str = "", package: str = ""
    ) -> None:
        self.value = value
        self.parent = parent
        self.name = name  # of a variable; other links are named only when they are needed
        self.scope = scope
        self.package = package  # of the function whose variable it is

    def chain(self) -> list[Node]:
        """From the variable down to this node."""
        nodes: list[Node] = []
        node: Node | None = self
        while node is not None:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]


class Walk:
    """Breadth first, from one group of variables after another. It does not pass through modules."""

    def __init__(self, hidden_children: Callable[[object], list[object]]) -> None:
        self.hidden_children = hidden_children
        self.rings: list[Node] = []
        self.seen = {id(self), id(sys.modules)}
        for module in list(sys.modules.values()):
            if issubclass(type(module), ModuleType):
                self.seen.update((id(module), id(namespace_of(module))))

    def visit(self, roots: list[Node]) -> Iterator[Node]:
        """Leaves full deques for later: they cannot grow, and may share their items with what does."""
        return self.visit_from([root for root in roots if self.is_new(root.value)], self.rings)

    def visit_rings(self) -> Iterator[Node]:
        rings, self.rings = self.rings, []
        return self.visit_from(rings, None)

    def visit_from(self, nodes: list[Node], rings: list[Node] | None) -> Iterator[Node]:
        queue = collections.deque(nodes)
        while queue:
            node = queue.popleft()
            value = node.value
            if rings is not None and type(value) is collections.deque and len(value) == value.maxlen:
                rings.append(node)
                continue
            yield node
            for child in gc.get_referents(value) + self.hidden_children(value):
                if self.is_new(child):
                    queue.append(Node(child, node))

    def is_new(self, value: object) -> bool:
        if id(value) in self.seen or type(value) in (Node, Walk):
            return False
        self.seen.add(id(value))
        return True


def namespace_of(value: object) -> dict[str, Any]:
    """Not vars(): that would wake a lazy module, or run a proxy's code."""
    try:
        namespace = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return namespace if isinstance(namespace, dict) else dict(namespace)


def variables_of_frame(frame: FrameType) -> list[Node]:
    if frame.f_locals is frame.f_globals:
        return []
    scope = frame.f_code.co_name
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return [Node(value, None, str(name), scope, package) for name, value in frame.f_locals.items()]


def variables_of_module(name: str, namespace: dict[str, Any]) -> list[Node]:
    prefix = "" if name in ("__main__", "__mp_main__") else f"{name}."
    return [Node(value, None, f"{prefix}{key}") for key, value in list(namespace.items())]


def holder_of(weights: list[tuple[Node, int]]) -> tuple[Node, int] | None:
    """The deepest object with most of its variable's weight under it, for the variable with the most."""
    totals: dict[Node, int] = collections.Counter()
    children: dict[Node | None, list[Node]] = collections.defaultdict(list)
    for node, weight in weights:
        for link in node.chain():
            if link not in totals:
                children[link.parent].append(link)
            totals[link] += weight
    if not children[None]:
        return None
    variable = holder = max(children[None], key=totals.__getitem__)
    while children[holder]:
        child = max(children[holder], key=totals.__getitem__)
        if totals[child] < _MOST * totals[variable] or _is_one_of_many(child, holder):
            break
        holder = child
    return holder, totals[holder]


def _is_one_of_many(child: Node, parent: Node) -> bool:
    """Whether it is an item among its like, or a link in a chain, rather than a part with a role."""
    owner, kind = parent.value, type(child.value)
    is_namespace = parent.parent is not None and namespace_of(parent.parent.value) is owner
    if is_namespace or not isinstance(owner, (list, dict, set, collections.deque)):
        return (
            kind is type(parent.parent.value if parent.parent and is_namespace else owner)
            and kind is not tuple
        )
    if isinstance(child.value, (list, collections.deque)) and len(child.value) > len(owner):
        return False
    items = list(owner.values() if isinstance(owner, dict) else owner)
    return len(items) > 1 and all(type(item) is kind for item in items)


def describe(node: Node) -> str:
    """Such as "list 'self.outputs' in fit()"."""
    kind, path, function = name_of(node)
    return f"{kind} '{path}'" + (f" in {function}()" if function else "")


def name_of(node: Node) -> tuple[str, str, str]:
    """The type and path of the innermost object that code can name, and its variable's function."""
    chain = node.chain()
    named, name = chain[0], chain[0].name
    skipped = 0
    for position in range(1, len(chain)):
        link = _link(named.value, chain[position].value)
        if link is None:
            skipped += 1
            if skipped > 2:  # more than a __dict__, or a closure's tuple and cell
                break
            continue
        named, name, skipped = chain[position], name + link, 0
    return type_name(named.value), name[:200], chain[0].scope


def packages_behind(node: Node) -> set[str]:
    """Those of the function and of the classes through which it is reached."""
    chain = node.chain()
    kinds = {base for link in chain for base in type(link.value).__mro__}
    return {chain[0].package, *(str(kind.__module__).partition(".")[0] for kind in kinds)} - {"", "builtins"}


def type_name(value: object) -> str:
    kind = type(value)
    is_standard = kind.__module__ in ("itertools", "collections", "functools", "queue")
    return f"{kind.__module__}.{kind.__name__}" if is_standard else kind.__name__


def _link(owner: object, child: object) -> str | None:
    """What to write after the owner's name to get the child."""
    if isinstance(owner, dict):
        for key, value in dict.items(owner):
            if value is child and type(key) in (str, int):
                return f"[{key}]" if isinstance(key, int) else f'["{key}"]'
    if type(owner) in (list, tuple):
        return next((f"[{index}]" for index, value in enumerate(owner) if value is child), None)  # type: ignore[arg-type, var-annotated]
    for name, value in _members(owner):
        if value is child:
            return f".{name}"
    return None


def _members(owner: object) -> Iterator[tuple[str, object]]:
    yield from list(namespace_of(owner).items())
    if isinstance(owner, FunctionType):
        for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or ()):
            yield from ((f"<closure>.{name}", value) for value in gc.get_referents(cell))
        yield "__defaults__", owner.__defaults__
    for kind in type(owner).__mro__:
        for name, slot in vars(kind).items():
            if type(slot).__name__ == "member_descriptor" and not name.startswith("__"):
                try:
                    yield name, slot.__get__(owner)
                except AttributeError:
                    continue
