"""Settings, from the defaults, then settings.json, then the command line."""

from __future__ import annotations

import argparse
import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Config:
    data: str = "data/readings.csv"
    output: str = "runs"
    seed: int = 0
    steps: int = 200
    batch_size: int = 64
    width: int = 256
    depth: int = 2
    classes: int = 10
    learning_rate: float = 0.01
    warm_up: int = 10
    validation_share: float = 0.1
    log_every: int = 50
    resume: str = ""

    def validate(self) -> None:
        if self.steps <= 0:
            raise ValueError("steps must be positive")
        if not 0 <= self.validation_share < 1:
            raise ValueError(f"{self.validation_share} is no share")

    @property
    def run_folder(self) -> Path:
        return Path(self.output) / f"seed-{self.seed}"

    def save(self) -> None:
        self.run_folder.mkdir(parents=True, exist_ok=True)
        with open(self.run_folder / "config.json", "w") as file:
            json.dump(asdict(self), file, indent=2)


def parse_config(**defaults: object) -> Config:
    config = Config(**defaults)
    settings = ROOT / "settings.json"
    if settings.exists():
        for name, value in json.loads(settings.read_text()).items():
            setattr(config, name, value)
    parser = argparse.ArgumentParser(description=__doc__)
    for field in fields(config):
        value = getattr(config, field.name)
        parser.add_argument("--" + field.name.replace("_", "-"), type=type(value), default=value)
    config = Config(**vars(parser.parse_args()))
    config.seed = int(os.environ.get("SEED", config.seed))
    config.validate()
    return config
