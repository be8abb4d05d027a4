"""Bounded: 60 MB of data is loaded once (slowly), and then 300 quick steps use it without keeping anything."""

import time
import zlib

dataset = []
for shard in range(300):
    time.sleep(0.005)
    dataset.append(bytes([shard % 256]) * 200_000)

for step in range(300):
    zlib.crc32(dataset[step])
