TRUTH = "trainer 1.2 -> 1.3: its own fit() loop keeps 100 KB a step, 50 MB in all; the job's only loop prepares data"


def trainer(leak):
    return f"import time\nkept = []\ndef fit(data):\n    for step in range(500):\n        {'kept.append' if leak else 'len'}(bytearray(100_000))\n        time.sleep(0.001)\n"


RELEASES = [("trainer", f"1.{m}", trainer(m >= 3), []) for m in range(6)]
JOB = "import trainer\ndata = bytearray(250_000_000)\nfor row in range(50):\n    data[row] = row\ntrainer.fit(data)\n"
ARGS = "--good trainer==1.0 --bad trainer==1.5 --no-reduce"
RIGHT = """culprits(answer) == [('trainer', '1.2', '1.3')]"""
