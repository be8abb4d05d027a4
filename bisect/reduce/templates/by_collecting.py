"""Measures the garbage that gathers between two steps."""

import gc
import sys

from . import FIRST_STEP, LAST_STEP, _in_use
from .frame import _finish

# --- repro.py ---
_steps = iter(range(sys.maxsize))
def measure_step(first=FIRST_STEP, last=LAST_STEP):
    step = next(_steps)
    if step == first:
        gc.collect()
        gc.disable()
    if step == last:
        waiting = _in_use()
        gc.collect()
        _finish(waiting - _in_use())
