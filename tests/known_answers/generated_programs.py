"""Judges generated programs whose truth is known: generated_programs.py MEMBISECT [COUNT [FIRST_SEED]]

Each program crosses a way of driving the work with a way in which memory behaves. It fails on any `flat` for
a leak, on any `grows` for a bounded program, and when over 5% are `inconclusive`.
"""

import collections
import random
import sys
import tempfile
import textwrap
from pathlib import Path

from asking import ask

# Each is the state, and the body of step(i). SIZE is such that STEPS of it make some tens of megabytes.
LEAKS = {
    "list": ("kept = []", "kept.append(block(SIZE))"),
    "dict": ("kept = {}", "kept[i] = block(SIZE)"),
    "small objects": ("kept = []", "kept.append([float(i + n) for n in range(SIZE // 160)])"),
    "one buffer": ("kept = bytearray()", "kept.extend(block(SIZE))"),
    "stairs": ("kept = []", "if i % (STEPS // 12) == 0:\n    kept.append(block(SIZE * 30))"),
    "late": ("kept = []", "if i >= STEPS * (0.7 + 0.25 * SHARE):\n    kept.append(block(SIZE * 8))"),
    "slower": ("kept = []", "kept.append(block(SIZE if i < STEPS * (0.3 + 0.5 * SHARE) else SIZE // 5))"),
    "release": (
        "kept, early = [], [block(SIZE * STEPS * 2)]",
        "kept.append(block(SIZE))\nif i == int(STEPS * (0.3 + 0.65 * SHARE)):\n    early.clear()",
    ),
    "batches": (
        "kept, batch = [], [None]",
        "batch[0] = bytes(random.randint(1, STEPS) * SIZE // 2)\nkept.append(block(SIZE))",
    ),
    "cache and leak": (
        "kept, cache = [], collections.deque(maxlen=STEPS // 5)",
        "kept.append(block(SIZE // 2))\ncache.append(block(SIZE * 2))",
    ),
    "shared file": ("", "with open(f'/dev/shm/block-{i}', 'wb') as file:\n    file.write(block(SIZE))"),
    "memfd": ("memory = os.memfd_create('kept')", "os.write(memory, block(SIZE))"),
    "mapping": (
        "kept = []",
        "if i % 2:\n    kept.append(mmap.mmap(-1, SIZE * 2))\n    kept[-1].write(block(SIZE * 2))",
    ),
}
BOUNDED = {
    "temporary": ("", "block(SIZE * 4)"),
    "replaced": ("last = [None]", "last[0] = block(SIZE * 10)"),
    "deque": (
        "cache = collections.deque(maxlen=int(STEPS * (0.1 + 0.5 * SHARE)))",
        "cache.append(block(SIZE))",
    ),
    "memo": ("cache = {}", "cache.setdefault(i % int(STEPS * (0.1 + 0.4 * SHARE)), block(SIZE))"),
    "random keys": ("cache = {}", "cache.setdefault(random.randrange(STEPS // 12), block(SIZE * 3))"),
    "flushed": (
        "queue = []",
        "queue.append(block(SIZE))\nif len(queue) >= STEPS * (0.05 + 0.2 * SHARE):\n    queue.clear()",
    ),
    "one table": ("table = []", "if i == int(STEPS * SHARE * 0.95):\n    table.append(block(SIZE * 200))"),
    "batches": ("batch = [None]", "batch[0] = bytes(random.randint(1, STEPS) * SIZE // 2)"),
    "batches and cache": (
        "batch, cache = [None], collections.deque(maxlen=STEPS // 4)",
        "batch[0] = bytes(random.randint(1, STEPS) * SIZE // 8)\ncache.append(block(SIZE))",
    ),
    "small objects": (
        "last = collections.deque(maxlen=20)",
        "last.append([float(i + n) for n in range(SIZE // 160)])",
    ),
    "shared file": (
        "",
        "with open(f'/dev/shm/block-{i % 8}', 'wb') as file:\n    file.write(block(SIZE * 4))",
    ),
}

# Each is the body of work(), which calls step(i) for every i below STEPS.
DRIVERS = {
    "for": "for i in range(STEPS):\n    step(i)",
    "while": "i = 0\nwhile i < STEPS:\n    step(i)\n    i += 1",
    "epochs": """for epoch in range(5):
    for i in range(STEPS // 5):
        step(epoch * (STEPS // 5) + i)""",
    "generator": "sum(step(i) or 0 for i in range(STEPS))",
    "map": "collections.deque(map(step, range(STEPS)), maxlen=0)",
    "callbacks": """import asyncio
loop = asyncio.new_event_loop()
def tick(i):
    step(i)
    loop.call_soon(tick, i + 1) if i + 1 < STEPS else loop.stop()
loop.call_soon(tick, 0)
loop.run_forever()""",
    "thread": """import threading
def run():
    for i in range(STEPS):
        step(i)
thread = threading.Thread(target=run)
thread.start()
thread.join()""",
    "thread pool": """from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(1) as pool:
    list(pool.map(step, range(STEPS)))""",
    "process pool": """import multiprocessing
with multiprocessing.Pool(1) as pool:
    pool.map(step, range(STEPS), chunksize=CHUNK)""",
    "subprocess": """import subprocess
if sys.argv[1:]:
    if CHUNK > 1:
        collections.deque(map(step, range(STEPS)), maxlen=0)
    else:
        [step(i) for i in range(STEPS)]
else:
    subprocess.run([sys.executable, __file__, "child"], env={"LANG": "C"}, check=True)""",
    "library": "import trainer\ntrainer.fit(step, STEPS)",
    "forward": "def forward():\n    for i in range(STEPS):\n        step(i)\nforward()",
}
# Whatever a step keeps, these give it back.
REPLACING_DRIVERS = {
    "process per job": """import multiprocessing
def job(first):
    for i in range(first, first + STEPS // 5):
        step(i)
for first in range(0, STEPS, STEPS // 5):
    process = multiprocessing.Process(target=job, args=(first,))
    process.start()
    process.join()""",
    "recycled workers": """import multiprocessing
with multiprocessing.Pool(2, maxtasksperchild=STEPS // 10) as pool:
    pool.map(step, range(STEPS), chunksize=1)""",
}
BEFORE = [
    "",
    "names = {}\nfor number, name in enumerate('a b c d e f g h i j'.split()):\n    names[name] = number",
    "weights = block(30_000_000)\nfor attempt in range(8):\n    hashlib.sha256(weights[:100_000])",
]
AFTER = ["", "", "for line in range(6):\n    print('result', line)"]

PROGRAM = """import collections, hashlib, mmap, os, random, sys, time
sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
STEPS, SIZE, SHARE, CHUNK = {steps}, {size}, {share:.2f}, {chunk}
random.seed({seed})
def block(size):
    return bytes([1]) * size
{state}
def step(i):
{body}
    {pause}
def work():
{driver}
if __name__ == "__main__":
{main}
"""


def generate(seed):
    """Returns a name, whether it leaks, and the source."""
    choose = random.Random(seed)
    leaks = seed % 2 == 1
    behaviours, drivers = (LEAKS if leaks else BOUNDED), DRIVERS
    if not leaks and choose.random() < 0.15:
        behaviours, drivers = (
            {name: LEAKS[name] for name in ("list", "dict", "small objects")},
            REPLACING_DRIVERS,
        )
    behaviour, driver = choose.choice(sorted(behaviours)), choose.choice(sorted(drivers))
    steps = choose.choice([200, 300, 500, 1000])
    pause = choose.choice(
        [f"time.sleep({0.8 / steps})", f"hashlib.pbkdf2_hmac('sha256', b'', b'', {2_500_000 // steps})"]
    )
    state, body = behaviours[behaviour]
    source = PROGRAM.format(
        steps=steps,
        size=choose.randint(25, 70) * 1_000_000 // steps,
        share=choose.random(),
        chunk=choose.choice([1, steps]),
        seed=seed,
        state=state,
        body=textwrap.indent(body, "    "),
        pause=pause,
        driver=textwrap.indent(drivers[driver], "    "),
        main=textwrap.indent(f"{choose.choice(BEFORE)}\nwork()\n{choose.choice(AFTER)}", "    "),
    )
    return f"{behaviour}, by {driver}", leaks, source


def judge(membisect, source):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text(source)
        Path(folder, "site-packages").mkdir()
        Path(folder, "site-packages/trainer.py").write_text(
            "def fit(step, steps):\n    for i in range(steps):\n        step(i)\n"
        )
        return ask(membisect, ["run", "current", "--no-diagnose"], "python job.py", Path(folder))


def main(membisect, count=300, first=0):
    tally = collections.Counter()
    for seed in range(int(first), int(first) + int(count)):
        name, leaks, source = generate(seed)
        answer = judge(membisect, source)
        verdict = answer.get("verdict")
        kind = "right" if verdict == ("grows" if leaks else "flat") else "wrong"
        tally["inconclusive" if verdict == "inconclusive" else kind] += 1
        if kind != "right":
            print(
                f"{seed}: {'leak' if leaks else 'bounded'}, {name}: {verdict}, {answer['reason']}", flush=True
            )
    print(", ".join(f"{tally[kind]} {kind}" for kind in ("right", "inconclusive", "wrong")))
    return tally["wrong"] == 0 and tally["inconclusive"] <= max(3, 0.05 * int(count))  # a sample varies more


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
