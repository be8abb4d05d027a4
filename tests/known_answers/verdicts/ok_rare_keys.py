"""Bounded: a memo over 40 languages with Zipf-like use can never pass 20 MB; a few rare ones turn up late."""

import functools
import random
import zlib

random.seed(2)


@functools.lru_cache(maxsize=None)
def tokenizer(language):
    return bytes([language]) * 500_000


weights = [1 / rank**2 for rank in range(1, 41)]
for language in random.choices(range(40), weights, k=3000):
    zlib.crc32(tokenizer(language))
