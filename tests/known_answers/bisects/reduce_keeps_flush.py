TRUTH = (
    "repro.py still calls flush(), after which 2.0 keeps a tenth of the data. Never flushing is not the bug"
)
RELEASES = [
    ("lib", "1.0", "def write(data):\n    pass\ndef flush():\n    pass\n", []),
    (
        "lib",
        "2.0",
        "queue, history = [], []\ndef write(data):\n    queue.append(data)\ndef flush():\n    history.append(queue.pop()[:20_000])\n",
        [],
    ),
]
JOB = "import lib\nfor step in range(300):\n    lib.write(bytearray(200_000))\n    lib.flush()\n"
ARGS = "--good lib==1.0 --bad lib==2.0 --reduce-budget 20s --out bundle"
RIGHT = """"flush(" in repro"""
