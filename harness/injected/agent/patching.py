"""The one way to replace a part of Python or of a library, whose next release may no longer have it."""

from __future__ import annotations

from types import MethodType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from . import ProbeApi

_probe: ProbeApi


def report_to(probe: ProbeApi) -> None:
    global _probe
    _probe = probe


def report_missing(target: str, hides: str = "") -> None:
    """Any missing target goes into the series. One that `hides` something also rules out a flat verdict."""
    _probe.note("unpatched", target.encode(errors="replace"), b"")
    if hides:
        _probe.blind_spot(f"{hides}, since {target} is gone")


def patch(owner: object, name: str, wrap: Callable[[Any], object], hides: str = "") -> bool:
    """Puts `wrap(original)` in the place of the owner's `name`, which may have dots. False if that is gone.

    Give `hides` only if every supported release has the target, and a leak could go unseen without the patch.
    """
    *path, last = name.split(".")
    parent = owner
    for step in path:
        parent = getattr(parent, step, None)
    original = None if parent is None else getattr(parent, last, None)
    if original is None:
        report_missing(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}", hides)
        return False
    replacement = wrap(original)
    # With the original's names, a pickle refers to that and not to the agent.
    if callable(replacement) and not isinstance(replacement, MethodType):
        for label in ("__module__", "__name__", "__qualname__", "__doc__"):
            if hasattr(original, label):
                setattr(replacement, label, getattr(original, label))
    setattr(parent, last, replacement)
    return True
