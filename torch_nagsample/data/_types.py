"""Narrowing the types of attributes."""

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


def _warn_if_moved(key: str, pos: Tensor, cast: Tensor) -> None:
    """Warns if the cast moves a point by half a millimetre, or by far more than it would in a cloud
    that lay around 0."""
    pos = torch.atleast_1d(pos.detach()).nan_to_num(0, 0, 0)
    error = (cast.detach().nan_to_num(0, 0, 0).to(pos.dtype) - pos).abs().max()
    error, extent = torch.stack([error, (pos.amax(0) - pos.amin(0)).max()]).tolist()
    if error > 5e-4 or 0 < 64 * torch.finfo(cast.dtype).eps * extent < error:
        warnings.warn(
            f"{cast.dtype} moves {key!r} by up to {error:.2g}; subtract an origin and keep it in "
            "pos_offset, or choose a wider pos_dtype",
            stacklevel=2,
        )


def cast_floats(key: str, values: Tensor, dtype: torch.dtype, role: str) -> Tensor:
    if values.dtype == dtype:
        return values
    cast = values.to(dtype)
    if dtype.itemsize > values.itemsize:
        return cast
    may_overflow = torch.finfo(dtype).max < torch.finfo(values.dtype).max
    if may_overflow and len(lost := values[cast.isinf() & ~values.isinf()]):
        raise ValueError(f"{key!r} holds {float(lost[0])}, which does not fit {dtype}")
    if role == "position" and values.numel() and dtype.itemsize < values.itemsize:
        _warn_if_moved(key, values, cast)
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
