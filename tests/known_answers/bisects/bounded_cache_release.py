TRUTH = "lib 1.4 -> 1.5 (the leak); 1.2 only adds a cache that is bounded at 300 entries"
CALM = "def step():\n    pass\n"


def keep(n):
    return f"import collections\nkept = collections.deque(maxlen={n})\ndef step():\n    kept.append(bytearray(100_000))\n"


RELEASES = [("lib", f"1.{m}", CALM if m < 2 else keep(300 if m < 5 else None), []) for m in range(8)]
JOB = "import time, lib\nfor step in range(1000):\n    lib.step()\n    time.sleep(0.0035)\n"
ARGS = "--good lib==1.0 --bad lib==1.7 --no-reduce --no-newest"
RIGHT = """culprits(answer)[:1] == [("lib", "1.4", "1.5")] and all(c["finding"]["shape"] != "linear" for c in answer["culprits"][1:])"""
