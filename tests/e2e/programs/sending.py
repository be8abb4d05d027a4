"""Sends a leaking function by value to a worker: `cloudpickle|dill fork|spawn`."""

import importlib
import multiprocessing
import sys


def work(library, sent):
    importlib.import_module(library).loads(sent)()


if __name__ == "__main__":

    def hoard():
        kept = []
        for _ in range(200):
            kept.append(bytearray(100_000))

    sent = importlib.import_module(sys.argv[1]).dumps(hoard)
    worker = multiprocessing.get_context(sys.argv[2]).Process(target=work, args=(sys.argv[1], sent))
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)
