"""Saying, as each of Pointcept's datasets is built, which of its steps run on the kernels."""

import importlib
from collections.abc import Iterator
from typing import Any

import torch

from .._bridge.report import report, share_of_steps
from ._arrays import Step
from ._steps import TRANSFORMS_MODULE

# What was done as Pointcept was imported. It waits for the next dataset, since workers import
# Pointcept too but build none.
_WAITING: dict[str, list[str]] = {}


def note(heading: str, name: str) -> None:
    names = _WAITING.setdefault(heading, [])
    if name not in names:
        names.append(name)


def _steps_in(owner: Any) -> Iterator[Any]:
    """The steps among an object's attributes, and those within them."""
    stock = importlib.import_module(TRANSFORMS_MODULE)
    registered = tuple(stock.TRANSFORMS.module_dict.values())
    for value in getattr(owner, "__dict__", {}).values():
        for item in value if isinstance(value, list) else [value]:
            steps = [item] if isinstance(item, registered) else []
            for step in item.transforms if isinstance(item, stock.Compose) else steps:
                yield step
                yield from _steps_in(step)


def report_on(dataset: Any) -> None:
    steps = list(_steps_in(dataset))
    is_first_rank = not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0
    if not (steps and is_first_rank):
        return
    left = [step for step in steps if not (isinstance(step, Step) and step.knows_options())]
    split = getattr(dataset, "split", None)
    name = type(dataset).__name__ + (f", {split}" if isinstance(split, str) else "")
    waiting = [f"{heading}: {', '.join(names)}" for heading, names in _WAITING.items()]
    report([share_of_steps(name, len(steps), left, "Pointcept"), *waiting])
    _WAITING.clear()
