"""Reads the readings, cleans them and turns them into features."""

from __future__ import annotations

import csv
import logging

import numpy as np

log = logging.getLogger(__name__)


class Scaler:
    def __init__(self, epsilon=1e-6):
        self.epsilon = epsilon
        self.mean = None
        self.spread = None

    def fit(self, values):
        self.mean = values.mean(axis=0)
        self.spread = values.std(axis=0) + self.epsilon
        return self

    def transform(self, values):
        if self.mean is None:
            raise RuntimeError("fit the scaler first")
        return (values - self.mean) / self.spread

    def inverse(self, values):
        return values * self.spread + self.mean


def parse_row(row):
    try:
        return [float(cell) for cell in row[:-1]], int(row[-1])
    except ValueError:
        log.warning("skipping %r", row)
        return None


class Table:
    def __init__(self, features, labels):
        assert len(features) == len(labels)
        self.features = features
        self.labels = labels

    def __len__(self):
        return len(self.labels)

    @classmethod
    def load(cls, path):
        features, labels = [], []
        with open(path, newline="") as file:
            reader = csv.reader(file)
            header = next(reader)
            for row in reader:
                parsed = parse_row(row)
                if parsed is None:
                    continue
                features.append(parsed[0])
                labels.append(parsed[1])
        log.info("read %d rows of %d columns", len(labels), len(header))
        values = np.clip(np.array(features), -10, 10)
        return cls(Scaler().fit(values).transform(values), np.array(labels))

    def widened(self, width, seed):
        """Random Fourier features."""
        rng = np.random.default_rng(seed)
        projection = rng.normal(size=(self.features.shape[1], width))
        return Table(np.cos(self.features @ projection).astype("float32"), self.labels)

    def augmented(self, copies, seed):
        rng = np.random.default_rng(seed)
        features = np.tile(self.features, (copies, 1))
        return Table(features + 0.01 * rng.normal(size=features.shape), np.tile(self.labels, copies))

    def split(self, share):
        cut = len(self) - int(len(self) * share)
        return (
            Table(self.features[:cut], self.labels[:cut]),
            Table(self.features[cut:], self.labels[cut:]),
        )

    def class_weights(self):
        counts = np.bincount(self.labels)
        return counts.sum() / np.maximum(counts, 1)
