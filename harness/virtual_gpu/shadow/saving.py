"""Gives torch.save plain floats for guessed ones, which torch.load refuses with weights_only."""

from __future__ import annotations

import copy
import functools

import torch

from .reads import GuessedFloat


def _plain(value: object, seen: dict[int, object]) -> object:
    """Copies only the containers that hold a guess."""
    if type(value) is GuessedFloat:
        return value.real
    if not isinstance(value, (dict, list)) and type(value) is not tuple:
        return value
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = value
    parts = dict(value.items() if isinstance(value, dict) else enumerate(value))
    changed = {key: plain for key, part in parts.items() if (plain := _plain(part, seen)) is not part}
    if changed and isinstance(value, tuple):
        seen[id(value)] = tuple({**parts, **changed}.values())
    elif changed and isinstance(value, (dict, list)):
        seen[id(value)] = result = copy.copy(value)
        for key, plain in changed.items():
            result[key] = plain
    return seen[id(value)]


def save_plain_floats() -> None:
    save = torch.serialization._save

    @functools.wraps(save)
    def save_plain(value: object, *rest: object, **named: object) -> object:
        return save(_plain(value, {}), *rest, **named)

    torch.serialization._save = save_plain
