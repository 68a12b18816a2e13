"""Transforms that change the container or the types of its tensors."""

import copy
import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from .._selection._index import holds_integers
from .._selection._roles import keeps_its_type, public_role
from ..data._types import cast_colors, cast_floats, fit_integers, narrowest_type
from ..data.csr import _CSR, ragged_value
from ..data.data import Batch, Data
from ..data.nag import NAG, wrap_levels
from . import _check
from .base import OnEachLevel, Pending, Transform

_TOO_WIDE = frozenset([torch.float64, torch.uint64])


class DataToNAG(Transform):
    """Wraps a `Data` as the one level of a NAG.

    >>> T.DataToNAG()(ns.Data(pos=torch.eye(3))).num_points
    [3]
    """

    def __init__(self, i_level: int = 0) -> None:
        self.i_level = _check.integer("i_level", i_level, 0)

    def _process(self, data: Data) -> NAG:
        return wrap_levels([copy.copy(data)], self.i_level)


class NAGToData(Transform):
    """Unwraps the one level of a NAG.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGToData()(nag).num_nodes
    2
    """

    _IN_TYPE = NAG

    def _process(self, nag: NAG) -> Data:
        if len(nag) != 1:
            raise ValueError(f"NAGToData takes a NAG of one level, but this one has {len(nag)}")
        return copy.copy(nag[-1])


class Cast(Transform):
    """Casts floats and integers, inside `sub` and `obj` too. Types may be given by name.

    Colours become floats on the scale of 1, or uint8. Booleans, pointers and `pos_offset` stay.
    Positions that lose their precision give a warning. An integer that does not fit is an error;
    `optimal_int_dtype` picks the narrowest type.

    Float colours count as on the scale of 255 once one reaches 2.

    >>> T.Cast()(ns.Data(rgb=torch.tensor([[255, 51, 0]], dtype=torch.uint8))).rgb
    tensor([[1.0000, 0.2000, 0.0000]])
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

    def _cast(self, key: str, value: Any, role: str) -> Any:
        if isinstance(value, _CSR):
            pointers, *values = value._tensors()
            cast = [self._cast(key, tensor, role) for tensor in values]
            return (
                value if all(map(operator.is_, cast, values)) else ragged_value([pointers, *cast])
            )
        if not isinstance(value, Tensor) or keeps_its_type(key):
            return value
        is_float = value.dtype.is_floating_point
        if not (is_float or holds_integers(value)):
            return value
        if public_role(role) == "color":
            return cast_colors(
                key, value, role, self.fp_dtype if self.rgb_to_float else torch.uint8
            )
        if is_float:
            dtype = self.pos_dtype if role == "position" else self.fp_dtype
            return cast_floats(key, value, dtype, role)
        dtype = narrowest_type(value) if self.optimal_int_dtype else self.int_dtype
        return value if value.dtype == dtype else fit_integers(key, value, dtype)

    def _process(self, data: Data, done: Collection[str] = ()) -> Data:
        out = copy.copy(data)
        for key, value in data._values.items():
            if key not in done:
                out._values[key] = self._cast(key, value, data._role(key))
        if isinstance(out, Batch):
            out._forget_index_types()
        return out


class NAGCast(OnEachLevel):
    """`Cast` on every level.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> T.NAGCast(fp_dtype=torch.double)(nag)[1].pos.dtype
    torch.float64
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
        extras: dict[str, Any] = {"pos_dtype": pos_dtype, "optimal_int_dtype": optimal_int_dtype}
        super().__init__("all", Cast(fp_dtype, int_dtype, rgb_to_float, **extras))

    def _put_off(self, pending: Pending) -> bool:
        """Leaves the cast until the rows have moved, if that gives the same: where it widens each
        value exactly, to the types that the samplers compute in anyway."""
        cast = self.transform
        assert isinstance(cast, Cast)
        types = cast.fp_dtype, cast.pos_dtype, cast.int_dtype, cast.optimal_int_dtype
        if pending.row_step or types != (torch.float, torch.float, torch.long, False):
            return False
        rescaled: list[list[str]] = [[] for _ in pending.sources]
        for data, keys in zip(pending.sources, rescaled):
            for key, value in data._values.items():
                if data._kinds[key] == "global":
                    continue
                parts = value._tensors() if isinstance(value, _CSR) else [value]
                if not _TOO_WIDE.isdisjoint([part.dtype for part in parts]):
                    return False
                # The scale of other colours depends on all their rows.
                if public_role(data._role(key)) == "color" and parts[0].dtype != torch.uint8:
                    if data._kinds[key] != "node" or not isinstance(value, Tensor):
                        return False
                    keys.append(key)
        for position, keys in enumerate(rescaled):
            for key in keys:
                level = pending.selection.level(position)
                if (colors := level.get(key)) is not None:
                    level.put(key, cast._cast(key, colors, pending.sources[position]._role(key)))
        pending.row_step = lambda position, data: cast._process(data, rescaled[position])
        return True
