"""Checks of the transforms' settings. Each returns the value in its plain form."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch

from ..data._types import FLOAT_TYPES

T = TypeVar("T")

_INTEGERS = tuple(
    getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
)


def _within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(
            f"{name} must be {'a number' if low == -math.inf else limits}, not {value}"
        )


def integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    _within(name, int(value), low, high)
    _within(name, int(value), -(2**62), 2**62)
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    _within(name, float(value), low, high)
    return float(value)


def positive(name: str, value: Any) -> float:
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if isinstance(value, str) or value not in (False, True):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def key(name: str, value: Any) -> str:
    if value is None:
        raise ValueError(f"{name} must be given, but is None")
    if not isinstance(value, str):
        raise TypeError(f"{name} must be the name of an attribute, not {value!r}")
    return value


def is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, (str, bytes))


def keys(name: str, value: Any, default: Sequence[str] | None = ()) -> list[str]:
    """A list of attribute names, from one name or a list of them. None stands for `default`."""
    value = default if value is None else value
    return [key(name, entry) for entry in (value if is_list(value) else [value])]


def several(name: str, value: Any, count: int, check: Callable[..., T], *limits: Any) -> list[T]:
    """`count` values, from a list of that many or from one for all."""
    values = value if is_list(value) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} must be one number or {count} of them, not {value}")
    return [check(name, entry, *limits) for entry in values]


def quota(n_max: int, n_min: int) -> None:
    if n_max > 0 and not 0 <= n_min <= n_max:
        raise ValueError(f"n_min must be from 0 to n_max ({n_max}), not {n_min}")


def dtype(name: str, value: Any, floating: bool) -> torch.dtype:
    found = getattr(torch, value.removeprefix("torch."), None) if isinstance(value, str) else value
    if not isinstance(found, torch.dtype) or found not in (FLOAT_TYPES if floating else _INTEGERS):
        kind = "a floating-point" if floating else "an integer"
        raise ValueError(f"{name} must be {kind} type or its name, not {value!r}")
    return found


class Setting(Generic[T]):
    """Declares an attribute of a transform that is checked whenever it is assigned.

    `check` is called with the attribute's name, the value and `limits`. `in_old_pickles` is the
    value for transforms that were pickled before the setting existed.
    """

    def __init__(self, check: Callable[..., T], *limits: Any, in_old_pickles: Any = None) -> None:
        self.check = lambda name, value: check(name, value, *limits)
        self.in_old_pickles = in_old_pickles

    def or_none(self) -> "Setting[T | None]":
        return Setting(lambda name, value: None if value is None else self.check(name, value))

    def or_list(self) -> "Setting[T | list[T]]":
        def check(name: str, value: Any) -> T | list[T]:
            return (
                [self.check(name, v) for v in value] if is_list(value) else self.check(name, value)
            )

        return Setting(check)

    if TYPE_CHECKING:  # `Transform` does this work, so that reading a setting costs nothing.

        def __get__(self, owner: Any, kind: Any) -> T: ...
        def __set__(self, owner: Any, value: Any) -> None: ...


FLAG = Setting(flag)
INTEGER = Setting(integer)
COUNT = Setting(integer, 0)
NUMBER = Setting(number)
PROBABILITY = Setting(number, 0, 1)
KEY = Setting(key)
KEYS = Setting(keys)
LEGACY = Setting(flag, in_old_pickles=True)
