"""Leaks: 150 KB a step is kept in the second of two stages, which takes a sixth of the time, and a report follows."""

import hashlib

block = bytes(2_000_000)
for step in range(500):
    hashlib.sha256(block).digest()
kept = []
for step in range(500):
    kept.append(bytes([1]) * 150_000)
    hashlib.sha256(block[:200_000]).digest()
for step in range(700):
    hashlib.sha256(block).digest()
