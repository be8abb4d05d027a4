"""Leaks: the work is sum(map(...)), and each of its 1000 calls keeps 100 KB in a module-level list."""

import hashlib

vocabulary = {}
for index, word in enumerate("the quick brown fox jumps over a lazy dog".split()):
    vocabulary[word] = index

debug_log = []


def process(index):
    record = bytes([index % 256]) * 100_000
    debug_log.append(record)
    return hashlib.sha256(record * 20).digest()[0]


print(sum(map(process, range(1000))))
