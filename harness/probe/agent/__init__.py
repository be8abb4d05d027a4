"""The part of the probe that runs inside the workload's interpreter (Python 3.8 and later).

It marks the program's loops and tells imports from the program's own work. Counting is native.
"""

from __future__ import annotations

import atexit
import os
import sys
from importlib.machinery import SourceFileLoader

from . import imports, loops

TYPE_CHECKING = False  # importing typing would cost every process more than the whole agent
if TYPE_CHECKING:
    from types import CodeType
    from typing import Callable, Protocol

    Getter = Callable[[object], bool]

    class Native(Protocol):
        """The functions of the preloaded library."""

        def add_loop(
            self, kind: str, path: bytes, function: str, line: int
        ) -> tuple[Getter, Getter] | None: ...
        def note(self, kind: str, name: bytes, path: bytes) -> bool: ...
        def begin_import(self) -> bool: ...
        def end_import(self) -> bool: ...
        def finish(self) -> bool: ...


def start(native: Native, event: str, arguments: tuple[str, ...]) -> CodeType | None:
    """Returns the main program with its loops marked, or None to let Python start it as usual."""
    native.note("python", sys.version.split()[0].encode(), os.fsencode(sys.prefix))
    atexit.register(native.finish)
    marker = loops.Marker(native)
    main_module = arguments[0] if event == "cpython.run_module" else ""
    if event == "cpython.run_file":
        main_module = imports.module_behind_script(arguments[0])
    imports.watch(native, marker, main_module)
    if event == "cpython.run_command":
        return marker.compile(arguments[0], "<string>")
    if event != "cpython.run_file":
        return None
    path = arguments[0]
    if not os.path.isfile(path):  # a pipe can be read only once
        return None
    program = marker.compile_file(path)
    if program is not None:
        vars(sys.modules["__main__"]).update(
            __file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path)
        )
    return program
