"""Ways to choose the rows of a minibatch."""

import numpy as np


class Sampler:
    def __init__(self, size, seed):
        self.size = size
        self.rng = np.random.default_rng(seed)

    def draw(self, count):
        return self.rng.integers(self.size, size=count)

    def update(self, rows, errors):
        pass


class PrioritySampler(Sampler):
    def __init__(self, size, seed, floor=1e-3):
        super().__init__(size, seed)
        self.floor = floor
        self.priority = np.ones(size)

    def cumulative(self):
        table = np.empty_like(self.priority)
        np.cumsum(self.priority, out=table)
        return table

    def draw(self, count):
        table = self.cumulative()
        return np.searchsorted(table, self.rng.random(count) * table[-1])

    def update(self, rows, errors):
        self.priority[rows] = np.abs(errors) + self.floor


SAMPLERS = {"uniform": Sampler, "priority": PrioritySampler}
