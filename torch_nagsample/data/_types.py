"""Narrowing the types of attributes."""

import math
import warnings

import torch
from torch import Tensor

from .._selection._roles import full_scale
from ..ops.memory import converted

FLOAT_TYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64


def narrowest_type(integers: Tensor) -> torch.dtype:
    """The narrowest type that holds these integers, of those in Superpoint Transformer's files."""
    low, high = map(int, integers.long().aminmax()) if integers.numel() else (0, 0)
    for dtype in (torch.uint8, torch.int16, torch.int32):
        if torch.iinfo(dtype).min <= low and high <= torch.iinfo(dtype).max:
            return dtype
    return torch.long


def rounding_errors(values: Tensor, dtype: torch.dtype) -> tuple[Tensor, float]:
    """The most that `dtype` moves each column, and a bound that values of the same spread would
    keep well within if they lay around 0."""
    values = torch.atleast_1d(values.detach()).nan_to_num(0, 0, 0)
    errors = (values.to(dtype).to(values.dtype) - values).abs().amax(0)
    extent = float((values.amax(0) - values.amin(0)).max())
    return errors, 64 * torch.finfo(dtype).eps * extent or math.inf


def _check_rounding(key: str, values: Tensor, dtype: torch.dtype, role: str) -> None:
    """Warns of positions that move by half a millimetre. Refuses other values that lose whole units
    only because they lie far from 0, as times since an epoch do."""
    if role == "position" and values.numel():
        errors, usual = rounding_errors(values, dtype)
        if (error := float(errors.max())) > min(5e-4, usual):
            warnings.warn(
                f"{dtype} moves {key!r} by up to {error:.2g}; subtract an origin and keep it in "
                "pos_offset, or choose a wider pos_dtype",
                stacklevel=2,
            )
    elif values.dtype == torch.float64 and len(finite := values[values.isfinite()]):
        errors, usual = rounding_errors(finite, dtype)
        if (error := float(errors)) > max(1, usual):
            raise ValueError(
                f"{dtype} would move {key!r} by up to {error:.3g}, as its values lie far from 0; "
                "subtract an origin, or state the role 'record' to keep it in float64"
            )


def cast_floats(key: str, values: Tensor, dtype: torch.dtype, role: str) -> Tensor:
    """A record in float64, such as a GPS time, needs all its digits, and so keeps its type."""
    if values.dtype == dtype or (role == "record" and values.dtype == torch.float64):
        return values
    cast = values.to(dtype)
    if dtype.itemsize > values.itemsize:
        return cast
    may_overflow = torch.finfo(dtype).max < torch.finfo(values.dtype).max
    if may_overflow and len(lost := values[cast.isinf() & ~values.isinf()]):
        raise ValueError(f"{key!r} holds {float(lost[0])}, which does not fit {dtype}")
    if dtype.itemsize < values.itemsize:
        _check_rounding(key, values, dtype, role)
    return cast


def fit_integers(key: str, values: Tensor, dtype: torch.dtype) -> Tensor:
    limits, own = torch.iinfo(dtype), torch.iinfo(values.dtype)
    if values.numel() and (own.min < limits.min or own.max > limits.max):
        for bound in map(int, values.long().aminmax()):
            if values.dtype == torch.uint64:
                bound %= 2**64
            if not limits.min <= bound <= limits.max:
                raise ValueError(f"{key!r} holds {bound}, which does not fit {dtype}")
    return converted(values, dtype)


def cast_colors(key: str, colors: Tensor, role: str, dtype: torch.dtype) -> Tensor:
    """Converts colours to floats from 0 to 1, or to uint8."""
    full = full_scale(colors, role)
    if dtype == torch.uint8 and full == 255 and not colors.is_floating_point():
        return fit_integers(key, colors, dtype)
    unit = colors.to(torch.float64 if torch.float64 in (colors.dtype, dtype) else torch.float32)
    if full != 1:
        # By a tensor, as CUDA multiplies by the reciprocal of a plain number.
        divisor = unit.new_full((), full)
        unit = unit / divisor if unit is colors else unit.div_(divisor)
    return (unit * 255).round().clamp(0, 255).to(dtype) if dtype == torch.uint8 else unit.to(dtype)
