"""What every repro.py has."""

from . import FIGURE_NAME, LIMIT_BYTES

# --- repro.py ---
# Exits with 1 where the growth shows, 0 where it does not, and 125 if it cannot run.
# FUTURES
# --- measuring code ---
import atexit, gc, os, sys
_LIMIT = LIMIT_BYTES
# GAUGE
def _finish(figure, what=FIGURE_NAME):
    verdict = "GROWS" if figure > _LIMIT else "fine"
    print(f"{verdict}: {what}: {figure} bytes (limit {_LIMIT})", flush=True)
    os._exit(int(figure > _LIMIT))
def _fail(*error):
    sys.__excepthook__(*error)
    # OUT_OF_MEMORY
    os._exit(125)
sys.excepthook = _fail
# METHOD
# --- end of measuring code ---

# PROGRAM
