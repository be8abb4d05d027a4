"""Bounded: pool workers are replaced after 40 tasks (maxtasksperchild), so no more than 2 x 8 MB is ever held."""

import multiprocessing
import time

scratch = []


def task(index):
    scratch.append(bytes([index % 256]) * 200_000)
    time.sleep(0.004)
    return index


if __name__ == "__main__":
    with multiprocessing.Pool(2, maxtasksperchild=40) as pool:
        for result in pool.imap(task, range(640)):
            pass
