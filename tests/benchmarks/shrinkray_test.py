"""The reducer's test, for Shrink Ray: shrinkray_test.py WARDEN BAD_PYTHON GOOD_PYTHON DATA FOLDER.

As in membisect, a loop must leak 2 MiB over 37 steps on the bad side and nothing on the good side, the
program is stopped after those steps, and it runs confined.
"""

import ast
import builtins
import ctypes
import os
import sys

STEPS = 37
LEAKS, IS_FLAT = 10, 11


class Heap(ctypes.Structure):
    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def measure():
    ask = ctypes.CDLL(None).mallinfo2
    ask.restype = Heap
    readings = []

    def on_step():
        sizes = ask().sizes
        readings.append(sizes[4] + sizes[7])
        if len(readings) > STEPS:
            rate = min(readings[24] - readings[12], readings[36] - readings[24]) / 12
            os._exit(LEAKS if rate * STEPS >= 2 << 20 else IS_FLAT if rate < 4096 else 1)

    builtins.on_step = on_step
    with open("fit_linear.py", "rb") as file:
        tree = ast.parse(file.read())
    # The finding's loop is the only one in that file.
    for node in ast.walk(tree):
        if isinstance(node, (ast.For, ast.While)):
            node.body.insert(0, ast.parse("on_step()").body[0])
    sys.argv[:] = ["fit_linear.py"]
    sys.path[0] = os.getcwd()
    exec(compile(tree, "fit_linear.py", "exec"), {"__name__": "__main__"})


def test(supervisor, bad, good, data, folder):
    import shutil
    import subprocess
    import tempfile

    for python, wanted in ((bad, LEAKS), (good, IS_FLAT)):
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(folder, scratch, dirs_exist_ok=True)
            os.symlink(data, scratch + "/data")
            command = [supervisor, str(os.getpid()), "--confine", scratch, "--", python, __file__]
            if subprocess.run(command, cwd=scratch, capture_output=True).returncode != wanted:
                sys.exit(1)


if __name__ == "__main__":
    test(*sys.argv[1:]) if sys.argv[1:] else measure()
