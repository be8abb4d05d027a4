TRUTH = "b 1.0 -> 2.0 brings a leak of 100 KB a step, while a 2.0 mends one of the same size; the cause is not shared"
CALM = "def step():\n    pass\n"
LEAK = "kept = []\ndef step():\n    kept.append(bytearray(100_000))\n"
RELEASES = [("a", "1.0", LEAK, []), ("a", "2.0", CALM, []), ("b", "1.0", CALM, []), ("b", "2.0", LEAK, [])]
JOB = "import a, b\nfor step in range(200):\n    a.step()\n    b.step()\n"
ARGS = "--good a==1.0,b==1.0 --bad a==2.0,b==2.0 --no-reduce"
RIGHT = """answer["outcome"] == "inconclusive" or culprits(answer) == [("b", "1.0", "2.0")]"""
