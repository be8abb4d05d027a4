"""Leaks: from step 1900 of 2000 (weight averaging begins) every step keeps 1 MiB, to the very end."""

import hashlib

weights = bytearray(1 << 20)
averaged = []
for step in range(2000):
    weights[:16] = hashlib.md5(weights[:300_000]).digest()
    if step >= 1900:
        averaged.append(bytes(weights))
