"""Reads the peak at the last step."""

import sys

from . import LAST_STEP, _in_use
from .by_peak import _before
from .frame import _finish

# --- repro.py ---
_steps = iter(range(sys.maxsize))
def measure_step(last=LAST_STEP):
    if next(_steps) == last:
        _finish(_in_use() - _before)
