"""Leaks: 100 KB a step is kept all through (100 MB); a 120 MB warm-up buffer is dropped at step 900 of 1000."""

import hashlib

warm_up_data = bytearray(b"x") * 120_000_000
history = []
for step in range(1000):
    history.append(bytes([step % 256]) * 100_000)
    hashlib.sha256(history[-1] * 10).digest()
    if step == 900:
        del warm_up_data
