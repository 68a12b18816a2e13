"""The `level` argument, and arguments that may have a value for each level."""

import re
from typing import Any, TypeVar

from . import _check

T = TypeVar("T")


def checked_level(level: Any) -> int | str:
    if not isinstance(level, str):
        return _check.integer("level", level)
    if not re.fullmatch(r"all|[0-9]+[+-]", level):
        raise ValueError(f"level must be an integer, 'all', 'i+' or 'i-', not {level!r}")
    return level


def addressed(level: int | str, present: range) -> range:
    """The absolute levels that `level` names."""
    if isinstance(level, int):
        absolute = present.stop + level if level < 0 else level
        if absolute not in present:
            raise IndexError(
                f"level is {level}, but the NAG has levels {present.start} to {present.stop - 1}"
            )
        return range(absolute, absolute + 1)
    if level == "all":
        return present
    bound = int(level[:-1])
    if level.endswith("+"):
        return range(max(bound, present.start), present.stop)
    return range(present.start, min(bound + 1, present.stop))


def per_level(name: str, value: T | list[T], levels: range) -> list[T]:
    if not isinstance(value, list):
        return [value] * len(levels)
    if len(value) != len(levels):
        raise ValueError(
            f"{name} is {value}, but needs one entry for each of the levels {list(levels)}"
        )
    return value
