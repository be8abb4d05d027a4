"""Measures the growth of a program whose steps cannot be counted."""

import atexit

from . import _in_use
from .frame import _finish

# --- repro.py ---
def start_measuring(readings=[]):
    import statistics, threading, time
    def watch():
        while True:
            readings.append(_in_use())
            time.sleep(0.005)
    def report():
        quarter = len(readings) // 4
        _finish(statistics.median_low(readings[3 * quarter:]) - statistics.median_low(readings[quarter:2 * quarter + 1]))
    if __name__ == "__main__":
        readings.append(_in_use())
        threading.Thread(target=watch, daemon=True).start()
        atexit.register(report)
