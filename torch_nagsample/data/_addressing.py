"""The `level` argument."""

import numbers
import re
from typing import Any


def checked_level(level: Any) -> int | str:
    if not isinstance(level, str):
        if isinstance(level, bool) or not isinstance(level, numbers.Integral):
            raise TypeError(f"level must be an integer, not {level!r}")
        return int(level)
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
