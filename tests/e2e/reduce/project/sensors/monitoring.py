"""Running averages, a log of metrics and schedules."""

import json
import logging
import math
import time
from collections import defaultdict
from contextlib import contextmanager

log = logging.getLogger(__name__)


def set_up_logging(verbose=False):
    logging.basicConfig(level=logging.DEBUG if verbose else logging.INFO, format="%(name)s: %(message)s")


@contextmanager
def timed(name):
    started = time.perf_counter()
    try:
        yield
    finally:
        log.info("%s took %.2f s", name, time.perf_counter() - started)


class Average:
    def __init__(self):
        self.total = 0.0
        self.count = 0

    def update(self, value, weight=1):
        self.total += value * weight
        self.count += weight

    @property
    def value(self):
        return self.total / max(self.count, 1)


class MetricLog:
    def __init__(self, folder, every):
        self.path = folder / "metrics.jsonl"
        self.every = every
        self.averages = defaultdict(Average)

    def record(self, step, **metrics):
        for name, value in metrics.items():
            self.averages[name].update(float(value))
        if (step + 1) % self.every == 0:
            self.flush(step)

    def flush(self, step):
        row = {name: round(average.value, 5) for name, average in self.averages.items()}
        log.info("step %d: %s", step, row)
        with open(self.path, "a") as file:
            file.write(json.dumps({"step": step, **row}) + "\n")
        self.averages.clear()


class EarlyStopping:
    def __init__(self, patience):
        self.patience = patience
        self.best = math.inf
        self.waited = 0

    def should_stop(self, loss):
        if loss < self.best:
            self.best, self.waited = loss, 0
        else:
            self.waited += 1
        return self.waited > self.patience


def cosine_rate(step, config):
    if step < config.warm_up:
        return config.learning_rate * (step + 1) / config.warm_up
    progress = (step - config.warm_up) / max(1, config.steps - config.warm_up)
    return config.learning_rate * 0.5 * (1 + math.cos(math.pi * progress))
