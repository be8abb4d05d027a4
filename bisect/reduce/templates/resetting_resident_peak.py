"""Comes first where the peak is on the host."""

import os


def start_measuring():

# --- repro.py ---
    __import__("ctypes").CDLL(None).mallopt(-3, 1 << 17)  # large blocks go straight back to the system
    os.write(os.open("/proc/self/clear_refs", os.O_WRONLY), b"5")  # forget the peak of the imports
