TRUTH = "workload: a monitor thread keeps 100 KB every 5 ms at both ends; lib 1.3 is only slower"
RELEASES = [
    ("lib", f"1.{m}", f"import time\ndef step():\n    time.sleep({0.002 if m < 3 else 0.006})\n", [])
    for m in range(6)
]
JOB = """import threading, time, lib
samples = []
def monitor():
    while True:
        samples.append(bytearray(100_000))
        time.sleep(0.005)
threading.Thread(target=monitor, daemon=True).start()
for step in range(200):
    lib.step()
"""
ARGS = "--good lib==1.0 --bad lib==1.5 --no-reduce"
RIGHT = '''answer["outcome"] == "workload"'''
