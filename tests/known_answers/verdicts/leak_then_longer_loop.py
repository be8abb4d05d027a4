"""Leaks: the fitting loop keeps 200 KB a step (100 MB) that nothing reads; a longer evaluation follows."""

import hashlib

losses = []
for step in range(500):
    activations = bytes([step % 256]) * 200_000
    hashlib.sha256(activations * 6).digest()
    losses.append((step, activations))

sample = bytes(1_200_000)
for step in range(1200):
    hashlib.sha256(sample).digest()
