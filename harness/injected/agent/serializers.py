"""Hands unmarked code to all that saves code, so that what the program writes loads without membisect."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType

from .patching import patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, BinaryIO, Callable, Iterator

    from .originals import Originals


class _BuiltIn:
    """Like a built-in function, it becomes no method in a class, and is pickled by its name."""

    __name__: str

    def __init__(self, call: Callable[..., object]) -> None:
        self.call = call

    def __call__(self, *arguments: object, **named: object) -> object:
        return self.call(*arguments, **named)

    def __reduce__(self) -> str:
        return self.__name__


def _with_subclasses(base: type) -> Iterator[type]:
    yield base
    subclasses: list[type] = type.__subclasses__(base)
    for subclass in subclasses:
        yield from _with_subclasses(subclass)


class Serializers:
    def __init__(self, originals: Originals) -> None:
        self.originals = originals
        self.adapted: set[object] = set()

    def unmarked(self, value: Any) -> Any:  # noqa: ANN401
        if isinstance(value, CodeType):
            return self.originals.without_marks(value)
        if type(value) is dict:
            return dict(map(self.unmarked, value.items()))
        if type(value) in (tuple, list, set, frozenset):
            return type(value)(map(self.unmarked, value))
        return value

    def adapt_marshal(self, marshal: ModuleType) -> None:
        plain_dumps, mark = marshal.dumps, self.originals.marks_name.encode()

        def dumps(value: object, /, *rest: object, **named: object) -> Any:  # noqa: ANN401
            written = plain_dumps(value, *rest, **named)
            return plain_dumps(self.unmarked(value), *rest, **named) if mark in written else written

        def dump(value: object, file: BinaryIO, /, *rest: object, **named: object) -> object:
            return file.write(dumps(value, *rest, **named))

        patch(marshal, "dumps", lambda _: _BuiltIn(dumps))
        patch(marshal, "dump", lambda _: _BuiltIn(dump))

    def adapt_copyreg(self, copyreg: ModuleType) -> None:
        def adapting(register: Callable[..., None]) -> Callable[..., None]:
            def register_and_adapt(*arguments: object, **named: object) -> None:
                register(*arguments, **named)
                self.adapt_table(copyreg.dispatch_table)

            return register_and_adapt

        self.adapt_table(copyreg.dispatch_table)
        patch(copyreg, "pickle", adapting)

    def adapt_picklers(self) -> None:
        """By their classes and not their names, since joblib, Ray and others have copies of their own."""
        for module, name in (("pickle", "_Pickler"), ("_pickle", "Pickler")):
            base = getattr(sys.modules.get(module), name, None)
            for pickler in _with_subclasses(base) if isinstance(base, type) else ():
                for table in ("dispatch", "dispatch_table", "_dispatch_table"):
                    self.adapt_table(vars(pickler).get(table))
                self.adapt_helpers(sys.modules.get(pickler.__module__))
        self.wrap_once(sys.modules.get("dill.detect"), "code", self.giving_unmarked)

    def adapt_table(self, table: object) -> None:
        if not isinstance(table, dict) or CodeType not in table:
            return
        save = table[CodeType]
        if getattr(save, "takes_marked_code", False):
            return

        def save_unmarked(*arguments: Any) -> object:  # noqa: ANN401
            *pickler, marked = arguments
            code = self.unmarked(marked)
            # Through the pickler where there is one, which knows what it has saved already.
            return pickler[0].save(code) if pickler and code is not marked else save(*pickler, code)

        vars(save_unmarked)["takes_marked_code"] = True
        table[CodeType] = save_unmarked

    def adapt_helpers(self, module: ModuleType | None) -> None:
        """The first two are cloudpickle's, and the last is dill's."""
        self.wrap_once(module, "_extract_code_globals", self.taking_unmarked)
        self.wrap_once(module, "_function_setstate", self.marking_again)
        self.wrap_once(module, "_create_function", self.marking_again)

    def wrap_once(self, module: ModuleType | None, name: str, wrap: Callable[[Any], object]) -> None:
        """Most picklers' modules never had the function, so its absence is no news."""
        members = getattr(module, "__dict__", {})
        if isinstance(members.get(name), FunctionType) and members[name] not in self.adapted:
            patch(module, name, wrap)
            self.adapted.add(members[name])

    def taking_unmarked(self, function: Callable[..., object]) -> Callable[..., object]:
        return lambda code: function(self.unmarked(code))

    def giving_unmarked(self, function: Callable[..., object]) -> Callable[..., object]:
        return lambda *arguments, **named: self.unmarked(function(*arguments, **named))

    def marking_again(self, load: Callable[..., object]) -> Callable[..., object]:
        def load_and_mark(*arguments: object) -> object:
            result = load(*arguments)
            function = arguments[0] if result is None else result
            if isinstance(function, FunctionType):
                function.__code__ = self.originals.with_marks(function.__code__)
            return result

        return load_and_mark

    def adapt_numba(self, bytecode: ModuleType) -> None:
        """Its cache holds a listing of what it compiled. Compiled loops are not counted anyway."""
        patch(bytecode, "get_code_object", self.giving_unmarked)

    def adapt_numba_cache(self, caching: ModuleType) -> None:
        """Its key is a digest of the function's code."""

        def unmarking(initialize: Callable[..., None]) -> Callable[..., None]:
            def initialize_unmarked(instance: object, py_func: FunctionType) -> None:
                py_func.__code__ = self.unmarked(py_func.__code__)
                initialize(instance, py_func)

            return initialize_unmarked

        patch(caching, "Cache.__init__", unmarking)
