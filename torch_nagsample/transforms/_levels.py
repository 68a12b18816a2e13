"""The `level` argument, and arguments that may have a value for each level."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from . import _check

T = TypeVar("T")


def checked_level(level: Any) -> int | str:
    if not isinstance(level, str):
        return _check.integer("level", level)
    if not re.fullmatch(r"all|[0-9]+[+-]", level):
        raise ValueError(f"level must be an integer, 'all', 'i+' or 'i-', not {level!r}")
    return level


def addressed(level: str, start: int, stop: int) -> list[int]:
    """Which of the levels from `start` up to `stop` a checked `level` names. Scriptable."""
    if level.endswith("+"):
        start = max(int(level[:-1]), start)
    elif level.endswith("-"):
        stop = min(int(level[:-1]) + 1, stop)
    elif level != "all":
        absolute = int(level) + (stop if int(level) < 0 else 0)
        if absolute < start or absolute >= stop:
            raise IndexError(f"level is {level}, but the NAG has levels {start} to {stop - 1}")
        return [absolute]
    return list(range(start, stop))


def check_entries(name: str, entries: int, levels: list[int]) -> None:
    if entries != len(levels):
        raise ValueError(f"{name} has {entries} entries, but needs one for each of levels {levels}")


def per_level(name: str, value: T | list[T], levels: Sequence[int]) -> list[T]:
    if not isinstance(value, list):
        return [value] * len(levels)
    check_entries(name, len(value), list(levels))
    return value
