TRUTH = "env.MB: the peak is 200 MB against 245 MB, to the byte in every run; they do not 'agree'"
JOB = "import os\nfor step in range(8):\n    batch = bytearray(int(os.environ['MB']) * 1_000_000)\n    del batch\n"
ARGS = "--good current,env.MB=200 --bad current,env.MB=245 --no-reduce"
RIGHT = """[c[0] for c in culprits(answer)] == ["env.MB"]"""
