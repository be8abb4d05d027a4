TRUTH = "lib 1.0 -> 1.1, from which on two runs in three leak; `inconclusive` is acceptable, another boundary or no-difference is not"
CALM = "def step():\n    pass\n"
FLAKY = "import random\nkept, unlucky = [], random.random() < 2 / 3\ndef step():\n    if unlucky:\n        kept.append(bytearray(80_000))\n"
RELEASES = [("lib", f"1.{m}", FLAKY if m else CALM, []) for m in range(4)]
JOB = "import lib\nfor step in range(100):\n    lib.step()\n"
ARGS = "--good lib==1.0 --bad lib==1.3 --no-reduce --no-diagnose --no-newest"
RUNS = 10
RIGHT = """answer["outcome"] == "inconclusive" or culprits(answer) == [('lib', '1.0', '1.1')]"""
