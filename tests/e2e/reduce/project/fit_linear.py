"""Fits a linear model with prioritised sampling. It has the leak of priority_sampling.py."""

import numpy as np
from models import replay
from sensors import Table, parse_config
from sensors.monitoring import MetricLog, cosine_rate, set_up_logging, timed


class LinearModel:
    def __init__(self, columns):
        self.weights = np.zeros(columns)

    def errors(self, table, rows=slice(None)):
        return table.features[rows] @ self.weights - table.labels[rows]

    def descend(self, table, rows, rate):
        errors = self.errors(table, rows)
        self.weights -= rate * table.features[rows].T @ errors / len(rows)
        return errors


def fit(config, table, kind="priority"):
    model = LinearModel(table.features.shape[1])
    sampler = replay.SAMPLERS[kind](len(table), config.seed)
    metrics = MetricLog(config.run_folder, config.log_every)
    step = 0
    while step < config.steps:
        rows = sampler.draw(config.batch_size)
        errors = model.descend(table, rows, cosine_rate(step, config))
        sampler.update(rows, errors)
        metrics.record(step, error=np.abs(errors).mean())
        step += 1
    return model


def main():
    config = parse_config(steps=500, learning_rate=0.05)
    config.save()
    set_up_logging()
    training, validation = Table.load(config.data).split(config.validation_share)
    with timed("fitting"):
        model = fit(config, training.augmented(12, config.seed))
    print(f"mean absolute error {np.abs(model.errors(validation)).mean():.4f}")
    np.save(config.run_folder / "weights.npy", model.weights)


if __name__ == "__main__":
    main()
