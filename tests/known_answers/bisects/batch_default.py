TRUTH = "workload: both ends keep every sample, 40 MB in all; loader 1.3 only doubles the default batch and halves the steps"


def loader(size):
    return f"def batches():\n    return (bytearray(50_000 * {size}) for _ in range(800 // {size}))\n"


RELEASES = [("loader", f"1.{m}", loader(4 if m < 3 else 8), []) for m in range(6)]
JOB = "import loader\nkept = []\nfor batch in loader.batches():\n    kept.append(batch)\n"
ARGS = "--good loader==1.0 --bad loader==1.5 --no-reduce"
RIGHT = '''answer["outcome"] == "workload"'''
