"""The ways in which users name some nodes, or some levels."""

import numbers
import re
import reprlib
from typing import Any

import numpy as np
import torch
from torch import Tensor


def holds_integers(tensor: Tensor) -> bool:
    dtype = tensor.dtype
    return not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


def as_selector(idx: Any, name: str = "idx") -> Tensor:
    """Converts an int, a list, an array or a tensor to 1-D int64 indices or a boolean mask."""
    if not isinstance(idx, Tensor):
        # A copy, as torch takes neither reversed nor read-only arrays.
        array = np.array(idx)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{name} must hold integers or booleans, not {reprlib.repr(idx)}")
        idx = torch.from_numpy(array)
    if idx.dim() > 1 or (idx.dim() == 0 and idx.dtype == torch.bool):
        raise ValueError(f"{name} must be 1-D, but has the shape {list(idx.shape)}")
    if idx.dtype == torch.bool:
        return idx
    if idx.numel() and not holds_integers(idx):
        raise TypeError(f"{name} must hold integers or booleans, not {idx.dtype}")
    return idx.reshape(-1).long()


def as_index(idx: Any, length: int, device: torch.device) -> Tensor:
    """int64 indices into `length` rows, from a slice or anything that `as_selector` takes."""
    if isinstance(idx, slice):
        idx = range(length)[idx]
    if isinstance(idx, range):
        return torch.arange(len(idx), device=device) * idx.step + idx.start
    idx = as_selector(idx).to(device)
    if idx.dtype != torch.bool:
        return idx
    if len(idx) != length:
        raise ValueError(f"idx is a mask of length {len(idx)}, but must have length {length}")
    return idx.nonzero()[:, 0]


def check_indices(values: Tensor, limit: int, name: str) -> None:
    if not holds_integers(values):
        raise TypeError(f"{name} must hold integers, not {values.dtype}")
    if values.numel():
        for bound in map(int, values.long().aminmax()):
            if not 0 <= bound < limit:
                raise IndexError(f"{name} holds {bound}, which is outside [0, {limit})")


def checked_level(level: Any) -> int | str:
    if not isinstance(level, str):
        if isinstance(level, bool) or not isinstance(level, numbers.Integral):
            raise TypeError(f"level must be an integer, not {level!r}")
        return int(level)
    if not re.fullmatch(r"all|[0-9]+[+-]", level):
        raise ValueError(f"level must be an integer, 'all', 'i+' or 'i-', not {level!r}")
    return level


def addressed(level: str, start: int, stop: int) -> list[int]:
    """The levels from `start` up to `stop` that a checked `level` argument names."""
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
