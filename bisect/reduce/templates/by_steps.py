"""Measures the growth between two steps."""

import gc
import sys

from . import FIRST_STEP, LAST_STEP, _in_use
from .frame import _finish

_readings: "list[int]"

# --- repro.py ---
_steps, _readings = iter(range(sys.maxsize)), []
def measure_step(first=FIRST_STEP, last=LAST_STEP):
    step = next(_steps)
    if step in (first, last):
        gc.collect()
        _readings.append(_in_use())
    if step == last:
        _finish(_readings[1] - _readings[0])
