"""Measures the peak above what the imports took."""

import atexit

from . import _in_use
from .frame import _finish

_before: int

# --- repro.py ---
def start_measuring():
    global _before
    # RESET
    _before = _in_use()
    if __name__ == "__main__":
        atexit.register(lambda: _finish(_in_use() - _before))
