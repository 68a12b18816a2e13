"""Arguments that may have a value for each level."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def check_entries(name: str, entries: int, levels: list[int]) -> None:
    if entries != len(levels):
        raise ValueError(f"{name} has {entries} entries, but needs one for each of levels {levels}")


def per_level(name: str, value: T | list[T], levels: Sequence[int]) -> list[T]:
    """A value for each of `levels`, from one value or a list of the right length."""
    if not isinstance(value, list):
        return [value] * len(levels)
    check_entries(name, len(value), list(levels))
    return value
