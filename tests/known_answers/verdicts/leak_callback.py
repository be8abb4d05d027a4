"""Leaks: after a set-up loop, an event-loop callback keeps 100 KB on each of 1000 ticks (100 MB)."""

import asyncio
import hashlib

for attempt in range(10):
    key = hashlib.pbkdf2_hmac("sha256", b"warm", b"up", 2000)

seen = []
loop = asyncio.new_event_loop()


def tick(count):
    seen.append(bytes([count % 256]) * 100_000)
    if count < 1000:
        loop.call_later(0.001, tick, count + 1)
    else:
        loop.stop()


loop.call_soon(tick, 0)
loop.run_forever()
