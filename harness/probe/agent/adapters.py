"""Small changes to libraries, each made once that library has been imported."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from .imports import is_library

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
        self.waiting: dict[str, Callable[[dict[str, Any]], None]] = {
            "runpy": self.mark_files_run_by_path,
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

        distributed["_update_default_pg"] = update_and_identify

    def follow_gathered_outputs(self, utilities: dict[str, Any]) -> None:
        """The Trainer's copy of a model's outputs counts for the line that made them."""
        concatenate, examiner = utilities.get("torch_pad_and_concatenate"), self.examiner
        if concatenate is None or examiner is None:
            return

        def concatenate_and_follow(gathered: object, new: object, *rest: object, **named: object) -> object:
            result = concatenate(gathered, new, *rest, **named)
            examiner.inherit(result, new)
            return result

        utilities["torch_pad_and_concatenate"] = concatenate_and_follow
