"""Leaks: the worker, started with a minimal environment, keeps 100 KB on each of 1000 steps."""

import os
import subprocess
import sys
import time

if sys.argv[1:] == ["worker"]:
    kept = []
    for step in range(1000):
        kept.append(bytes([1]) * 100_000)
        time.sleep(0.0015)
else:
    environment = {}
    for name in ["PATH", "LANG", "LC_ALL", "TZ", "TMPDIR", "HOME"]:
        if name in os.environ:
            environment[name] = os.environ[name]
    subprocess.run([sys.executable, __file__, "worker"], env=environment, check=True)
