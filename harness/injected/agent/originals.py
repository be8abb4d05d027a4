"""Finds the code that Python would have compiled without marks, and the way back."""

from __future__ import annotations

from _weakref import ref
from types import CodeType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

_LABELS = ("co_filename", "co_name", "co_qualname", "co_firstlineno")


def _walk(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk(constant)


class _Source:
    """Compiled a second time only when some of its code is saved."""

    def __init__(self, text: str | bytes, path: str) -> None:
        self.text = text
        self.path = path
        self.codes: list[CodeType] = []

    def code_at(self, position: int) -> CodeType:
        if not self.codes:
            self.codes = list(_walk(compile(self.text, self.path, "exec", dont_inherit=True)))
        return self.codes[position]


class Originals:
    def __init__(self, marks_name: str) -> None:
        self.marks_name = marks_name
        # Weak, or a program that runs a file in each step would seem to leak.
        self.known: dict[int, tuple[ref[CodeType], _Source, int]] = {}
        self.first_module: CodeType | None = None

    def add(self, module: CodeType, text: str | bytes, is_users: bool) -> None:
        # A spawned worker drops the main program's code, and may then be sent a function of it.
        if self.first_module is None and is_users:
            self.first_module = module
        source = _Source(text, module.co_filename)
        for position, code in enumerate(_walk(module)):
            if self.has_marks(code):
                self.watch(code, source, position)

    def watch(self, code: CodeType, source: _Source, position: int) -> None:
        known, key = self.known, id(code)
        known[key] = ref(code, lambda _: known.pop(key, None)), source, position

    def has_marks(self, code: CodeType) -> bool:
        return any(self.marks_name in inner.co_names for inner in _walk(code))

    def live(self) -> Iterator[tuple[CodeType, _Source, int]]:
        for weak, source, position in self.known.copy().values():
            code = weak()
            if code is not None:
                yield code, source, position

    def without_marks(self, code: CodeType) -> CodeType:
        if id(code) in self.known:
            _, source, position = self.known[id(code)]
            return source.code_at(position)
        if not self.has_marks(code):
            return code
        # A decorator may have made a copy under another name.
        parts = code.co_code, code.co_names, code.co_consts
        for marked, source, position in self.live():
            if (marked.co_code, marked.co_names, marked.co_consts) == parts:
                labels = {label: getattr(code, label) for label in _LABELS if hasattr(code, label)}
                return source.code_at(position).replace(**labels)
        return code

    def with_marks(self, code: CodeType) -> CodeType:
        """For code that arrives in a worker which has marked the same file."""
        for marked, source, position in self.live():
            is_at_same_place = marked.co_firstlineno == code.co_firstlineno and marked.co_name == code.co_name
            if is_at_same_place and source.code_at(position) == code:
                return marked
        return code
