"""Bounded: each job gathers 20 MB in a process of its own, which exits before the next starts."""

import multiprocessing
import time


def job(seed):
    rows = []
    for index in range(100):
        rows.append(bytes([seed]) * 200_000)
        time.sleep(0.001)


if __name__ == "__main__":
    for seed in range(10):
        process = multiprocessing.Process(target=job, args=(seed,))
        process.start()
        process.join()
