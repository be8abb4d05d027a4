"""Trains on a few batches of one shard after another. It has the leak of partial_epochs.py."""

import sensors
import sensors.monitoring as monitoring
import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, Dataset

BATCHES_PER_ROUND = 3
SHARD_ROWS = 512


class Shard(Dataset):
    def __init__(self, table, rows):
        self.features = torch.tensor(table.features[rows])
        self.labels = torch.tensor(table.labels[rows])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return {"features": self.features[index], "label": self.labels[index]}


def draw_shard(table):
    return Shard(table, torch.randperm(len(table))[:SHARD_ROWS].numpy())


def build_model(config):
    layers = [nn.Linear(config.width, 64), nn.ReLU()]
    for _ in range(config.depth - 1):
        layers += [nn.Linear(64, 64), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(64, config.classes))


def train_round(accelerator, model, optimizer, shard):
    loader = accelerator.prepare(DataLoader(shard, batch_size=32))
    average = monitoring.Average()
    for index, batch in enumerate(loader):
        loss = nn.functional.cross_entropy(model(batch["features"]), batch["label"])
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        average.update(loss.item(), len(batch["label"]))
        if index + 1 == BATCHES_PER_ROUND:
            break
    accelerator.free_memory()
    return average.value


def main():
    config = sensors.parse_config(steps=40, log_every=10)
    config.save()
    monitoring.set_up_logging()
    torch.manual_seed(config.seed)
    table = sensors.Table.load(config.data).widened(config.width, config.seed)
    accelerator = Accelerator()
    model = build_model(config)
    optimizer = torch.optim.SGD(model.parameters(), lr=config.learning_rate)
    model, optimizer = accelerator.prepare(model, optimizer)
    metrics = monitoring.MetricLog(config.run_folder, config.log_every)
    stopping = monitoring.EarlyStopping(patience=100)
    with monitoring.timed("training"):
        for round_number in range(config.steps):
            loss = train_round(accelerator, model, optimizer, draw_shard(table))
            metrics.record(round_number, loss=loss)
            if stopping.should_stop(loss):
                print("stopping early")
                break
    if accelerator.is_main_process:
        torch.save(model.state_dict(), config.run_folder / "model.pt")


if __name__ == "__main__":
    main()
