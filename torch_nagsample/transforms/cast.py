"""Transforms that change the container or the types of its tensors."""

import copy
from typing import Any

import torch
from torch import Tensor

from ..data._index import holds_integers
from ..data._roles import full_scale, keeps_its_type, public_role
from ..data._types import cast_floats, narrowest_type
from ..data.csr import _CSR, ragged_value
from ..data.data import Batch, Data
from ..data.nag import NAG, wrap_levels
from . import _check
from .base import OnEachLevel, Transform


class DataToNAG(Transform):
    """Wraps a `Data` as the one level of a NAG."""

    def __init__(self, i_level: int = 0) -> None:
        self.i_level = _check.integer("i_level", i_level, 0)

    def _process(self, data: Data) -> NAG:
        return wrap_levels([copy.copy(data)], self.i_level)


class NAGToData(Transform):
    """Unwraps the one level of a NAG."""

    _IN_TYPE = NAG

    def _process(self, nag: NAG) -> Data:
        if len(nag) != 1:
            raise ValueError(f"NAGToData takes a NAG of one level, but this one has {len(nag)}")
        return copy.copy(nag[-1])


def _fit(key: str, values: Tensor, dtype: torch.dtype) -> Tensor:
    limits, own = torch.iinfo(dtype), torch.iinfo(values.dtype)
    if values.numel() and (own.min < limits.min or own.max > limits.max):
        for bound in map(int, values.long().aminmax()):
            if values.dtype == torch.uint64:
                bound %= 2**64
            if not limits.min <= bound <= limits.max:
                raise ValueError(f"{key!r} holds {bound}, which does not fit {dtype}")
    return values.to(dtype)


class Cast(Transform):
    """Casts floats and integers, inside `sub` and `obj` too. Types may be given by name.

    Colours become floats on the scale of 1, or uint8. Booleans, pointers and `pos_offset` stay.
    Positions that lose their precision give a warning. An integer that does not fit is an error;
    `optimal_int_dtype` picks the narrowest type.
    """

    def __init__(
        self,
        fp_dtype: torch.dtype | str = torch.float,
        int_dtype: torch.dtype | str = torch.long,
        rgb_to_float: bool = True,
        *,
        pos_dtype: torch.dtype | str | None = None,
        optimal_int_dtype: bool = False,
    ) -> None:
        self.fp_dtype = _check.dtype("fp_dtype", fp_dtype, floating=True)
        self.int_dtype = _check.dtype("int_dtype", int_dtype, floating=False)
        self.rgb_to_float = _check.flag("rgb_to_float", rgb_to_float)
        self.pos_dtype = _check.dtype("pos_dtype", pos_dtype or fp_dtype, floating=True)
        self.optimal_int_dtype = _check.flag("optimal_int_dtype", optimal_int_dtype)

    def _colours(self, key: str, rgb: Tensor, full: int) -> Tensor:
        if not self.rgb_to_float and full == 255 and not rgb.is_floating_point():
            return _fit(key, rgb, torch.uint8)
        wide = rgb.to(
            torch.float64 if torch.float64 in (rgb.dtype, self.fp_dtype) else torch.float32
        )
        # By a tensor, as CUDA multiplies by the reciprocal of a plain number.
        unit = wide if full == 1 else wide / wide.new_full((), full)
        if self.rgb_to_float:
            return unit.to(self.fp_dtype)
        return (unit * 255).round().clamp(0, 255).to(torch.uint8)

    def _cast(self, key: str, value: Any, role: str) -> Any:
        if isinstance(value, _CSR):
            pointers, *values = value._tensors()
            return ragged_value([pointers, *(self._cast(key, tensor, role) for tensor in values)])
        if not isinstance(value, Tensor) or keeps_its_type(key):
            return value
        if not (value.is_floating_point() or holds_integers(value)):
            return value
        if public_role(role) == "color":
            return self._colours(key, value, full_scale(value, role))
        if value.is_floating_point():
            dtype = self.pos_dtype if role == "position" else self.fp_dtype
            return cast_floats(key, value, dtype, role)
        return _fit(key, value, narrowest_type(value) if self.optimal_int_dtype else self.int_dtype)

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        for key, value in data.items():
            out._put(key, self._cast(key, value, data._role(key)), data.kind(key))
        if isinstance(out, Batch):
            out._forget_index_types()
        return out


class NAGCast(OnEachLevel):
    """`Cast` on every level."""

    def __init__(
        self,
        fp_dtype: torch.dtype | str = torch.float,
        int_dtype: torch.dtype | str = torch.long,
        rgb_to_float: bool = True,
        *,
        pos_dtype: torch.dtype | str | None = None,
        optimal_int_dtype: bool = False,
    ) -> None:
        extras: dict[str, Any] = {"pos_dtype": pos_dtype, "optimal_int_dtype": optimal_int_dtype}
        super().__init__("all", Cast(fp_dtype, int_dtype, rgb_to_float, **extras))
