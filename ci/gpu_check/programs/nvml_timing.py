"""Times NVML's list of processes: nvml_timing.py [idle] [busy] [shared]"""

import os
import subprocess
import sys
import time

from nvidia import Nvml, driver_with_context, say

BUSY = """
import select, torch
x = torch.ones(4096, 4096, device="cuda")
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    (x @ x).sum().item()
"""
IDLE = "import nvidia; nvidia.driver_with_context(); print(flush=True); import sys; sys.stdin.read()"

driver_with_context()
nvml = Nvml()
for state in sys.argv[1:]:
    others = [
        subprocess.Popen(
            [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=sys.path[0]
        )
        for code in {"idle": [], "busy": [BUSY], "shared": [IDLE] * 7}[state]
    ]
    for other in others:
        assert other.stdout is not None
        other.stdout.readline()
    seconds = []
    for _ in range(200):
        began = time.perf_counter()
        listed = nvml.processes()
        seconds.append(round(time.perf_counter() - began, 6))
    say(state=state, pid=os.getpid(), others=[other.pid for other in others], listed=listed, seconds=seconds)
    for other in others:
        other.communicate()
