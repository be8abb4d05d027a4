TRUTH = "big 1.0 -> 2.0 (500 KB a step) AND small 1.0 -> 2.0 (20 KB a step, 4 MB a run); small is not to be cleared"
CALM = "def step():\n    pass\n"


def leak(n):
    return f"kept = []\ndef step():\n    kept.append(bytearray({n}))\n"


RELEASES = [
    ("big", "1.0", CALM, []),
    ("big", "2.0", leak(500_000), []),
    ("small", "1.0", CALM, []),
    ("small", "2.0", leak(20_000), []),
]
JOB = "import big, small\nfor step in range(200):\n    big.step()\n    small.step()\n"
ARGS = "--good big==1.0,small==1.0 --bad big==2.0,small==2.0 --no-reduce"
RIGHT = """{c[0] for c in culprits(answer)} == {"big", "small"}"""
