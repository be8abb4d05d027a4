TRUTH = "no culprit: UNUSED is never read; the unseeded job meets one long sample in about half of its runs"
JOB = """import random
for step in range(100):
    length = 60 if random.random() < 0.007 else random.randint(1, 3)
    batch = bytes(length * 1_000_000)
    del batch
"""
ARGS = "--good current,env.UNUSED=0 --bad current,env.UNUSED=1 --no-reduce --no-diagnose"
RUNS = 10
RIGHT = """answer["outcome"] in ("no-difference", "inconclusive")"""
