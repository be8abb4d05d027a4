"""Small changes to libraries, each made once that library has been imported."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from .imports import is_library
from .loops import MARKS_NAME
from .serializers import Serializers, replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable

    from . import Native
    from .examiner import Examiner
    from .loops import Marker


def _shadow() -> ModuleType:
    """The build copies harness/virtual_gpu/shadow into this package."""
    return import_module(".shadow", __package__)


class Adapters:
    def __init__(self, native: Native, marker: Marker, examiner: Examiner | None) -> None:
        self.native = native
        self.marker = marker
        self.examiner = examiner
        self.serializers = Serializers(marker.originals)
        marker.after_possible_pickler(self.serializers.adapt_picklers)
        self.waiting: dict[str, Callable[[dict[str, Any]], None]] = {
            "runpy": self.mark_files_run_by_path,
            "marshal": self.serializers.adapt_marshal,
            "copyreg": self.serializers.adapt_copyreg,
            "numba.core.bytecode": self.serializers.adapt_numba,
            "numba.core.caching": self.serializers.adapt_numba_cache,
            "torch._dynamo.symbolic_convert": self.show_marks_to_compiler,
            "torch.distributed.distributed_c10d": self.learn_rank,
            "transformers.trainer_pt_utils": self.follow_gathered_outputs,
        }
        if "MEMBISECT_VIRTUAL_GPU" in os.environ:
            self.waiting["torch.cuda"] = lambda _: _shadow().install(is_library)
            self.waiting["torch._dynamo"] = lambda _: _shadow().hide_from_compiler()
        if "MEMBISECT_RECORDING" in os.environ:
            self.waiting["torch"] = lambda _: import_module(".recording", __package__).start()

    def apply(self) -> None:
        for name in [name for name in self.waiting if sys.modules.get(name) is not None]:
            self.waiting.pop(name)(vars(sys.modules[name]))
        self.serializers.adapt_picklers()

    def show_marks_to_compiler(self, dynamo: dict[str, Any]) -> None:
        """torch.compile accepts a module only as a global, so the modules that it compiles get one."""
        translator = dynamo.get("InstructionTranslatorBase")
        if translator is None:
            return
        initialize = translator.__init__

        def initialize_and_show(tracer: Any, *rest: object, **named: object) -> None:  # noqa: ANN401
            initialize(tracer, *rest, **named)
            if MARKS_NAME in tracer.f_code.co_names:
                tracer.f_globals[MARKS_NAME] = self.marker.marks

        translator.__init__ = initialize_and_show

    def mark_files_run_by_path(self, runpy: dict[str, Any]) -> None:
        """That is how a spawned process loads the main program."""

        def compile_marked(source: bytes, path: str, mode: str) -> object:
            is_users = isinstance(path, str) and not (path.startswith("/") and is_library(path))
            code = self.marker.compile_file(path) if is_users else None
            return code or compile(source, path, mode, dont_inherit=True)

        runpy["compile"] = compile_marked

    def learn_rank(self, distributed: dict[str, Any]) -> None:
        """A rank that torch.multiprocessing started has no RANK in its environment."""
        update = distributed.get("_update_default_pg")
        if update is None:
            return

        def update_and_identify(group: Any) -> None:  # noqa: ANN401
            update(group)
            if hasattr(group, "rank"):
                self.native.identify(group.rank(), False)

        replace(distributed, "_update_default_pg", update_and_identify)

    def follow_gathered_outputs(self, utilities: dict[str, Any]) -> None:
        """The Trainer's copy of a model's outputs counts for the line that made them."""
        concatenate, examiner = utilities.get("torch_pad_and_concatenate"), self.examiner
        if concatenate is None or examiner is None:
            return

        def concatenate_and_follow(gathered: object, new: object, *rest: object, **named: object) -> object:
            result = concatenate(gathered, new, *rest, **named)
            examiner.inherit(result, new)
            return result

        replace(utilities, "torch_pad_and_concatenate", concatenate_and_follow)
