"""Trains the residual network. It has the leak of checkpointed_blocks.py."""

import torch
import torch.nn.functional as F
from models.residual import ResidualNet
from sensors import Table, monitoring, parse_config
from torch.utils.data import DataLoader, TensorDataset


class Trainer:
    def __init__(self, config, model):
        self.config = config
        self.model = model
        self.optimizer = torch.optim.SGD(model.parameters(), lr=config.learning_rate, momentum=0.9)
        self.metrics = monitoring.MetricLog(config.run_folder, config.log_every)
        self.step = 0

    def train_step(self, inputs, labels):
        for group in self.optimizer.param_groups:
            group["lr"] = monitoring.cosine_rate(self.step, self.config)
        loss = F.cross_entropy(self.model(inputs), labels)
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.step += 1
        return loss.item()

    @torch.no_grad()
    def evaluate(self, table):
        self.model.eval()
        guesses = self.model(torch.from_numpy(table.features)).argmax(dim=1)
        self.model.train()
        return (guesses.numpy() == table.labels).mean()

    def fit(self, loader, validation):
        for epoch in range(self.config.steps // len(loader)):
            for inputs, labels in loader:
                self.metrics.record(self.step, loss=self.train_step(inputs, labels))
            print(f"epoch {epoch}: accuracy {self.evaluate(validation):.3f}")
        torch.save(self.model.state_dict(), self.config.run_folder / "model.pt")


def main():
    config = parse_config()
    config.save()
    monitoring.set_up_logging()
    torch.manual_seed(config.seed)
    with monitoring.timed("loading"):
        training, validation = Table.load(config.data).widened(config.width, config.seed).split(0.1)
    dataset = TensorDataset(torch.from_numpy(training.features), torch.from_numpy(training.labels))
    loader = DataLoader(dataset, batch_size=config.batch_size, shuffle=True, drop_last=True)
    model = ResidualNet(config)
    if config.resume:
        model.load_state_dict(torch.load(config.resume))
    Trainer(config, model).fit(loader, validation)


if __name__ == "__main__":
    main()
