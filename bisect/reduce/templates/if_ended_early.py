"""A program that never gets to the last step has shown nothing."""

import atexit

from .frame import _fail

# --- repro.py ---
if __name__ == "__main__":
    atexit.register(_fail, RuntimeError, RuntimeError("it ended before its last step"), None)
