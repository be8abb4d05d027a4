"""Leaks: 100 KB a step is kept (30 MB in all), beside a batch of 1 to 60 MB that is replaced each step."""

import random
import time

random.seed(1)
history = []
for step in range(300):
    batch = bytes(random.randint(1, 60) * 1_000_000)
    history.append(batch[:100_000])
    time.sleep(0.002)
