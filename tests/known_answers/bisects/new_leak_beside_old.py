TRUTH = "lib 1.0 -> 2.0 adds a leak of 200 KB a step (40 MB) to the job's own 500 KB a step"
RELEASES = [
    ("lib", "1.0", "def step():\n    pass\n", []),
    ("lib", "2.0", "kept = []\ndef step():\n    kept.append(bytearray(200_000))\n", []),
]
JOB = "import lib\ndata = []\nfor step in range(200):\n    data.append(bytearray(500_000))\n    lib.step()\n"
ARGS = "--good lib==1.0 --bad lib==2.0 --no-reduce"
RIGHT = """culprits(answer) == [('lib', '1.0', '2.0')]"""
