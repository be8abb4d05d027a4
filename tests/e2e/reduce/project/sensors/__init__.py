"""Predicts a machine's state from its sensors' readings."""

from .config import Config, parse_config
from .table import Table

__all__ = ["Config", "Table", "parse_config"]
