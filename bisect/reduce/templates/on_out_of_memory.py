"""Where the original ran out of memory, doing so counts as the growth."""

from .frame import _LIMIT, _finish


def _fail(*error):

# --- repro.py ---
    if error[0] is MemoryError or any(words in str(error[1]) for words in ("out of memory", "can't allocate")):
        _finish(2 * _LIMIT, "out of memory, which counts as")
