"""Transforms that change the container or the types of its tensors."""

import copy
import math
import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from .._errors import naming
from .._selection._index import holds_integers
from .._selection._roles import keeps_its_type, public_role
from ..data._survey import HEADER, no_data_masks
from ..data._types import cast_colors, cast_floats, fit_integers, narrowest_type, rounding_errors
from ..data.csr import _CSR, ragged_value
from ..data.data import Batch, Data
from ..data.nag import NAG, NAGBatch, wrap_levels
from . import _check
from ._check import COUNT, FLAG, Setting
from .base import EDGES, NODES, Effects, OnEachLevel, Pending, Transform

_TOO_WIDE = frozenset([torch.float64, torch.uint64])


class DataToNAG(Transform):
    """Wraps a `Data` in a NAG.

    Args:
        i_level: The number of the level that it becomes.

    Returns:
        A call gives a NAG of one level, which shares the tensors.

    >>> T.DataToNAG()(ns.Data(pos=torch.eye(3))).num_points
    [3]
    """

    i_level = COUNT

    def __init__(self, i_level: int = 0) -> None:
        self.i_level = i_level

    def _process(self, data: Data) -> NAG:
        return wrap_levels([copy.copy(data)], self.i_level)


class NAGToData(Transform):
    """Unwraps a NAG that has one level.

    Returns:
        A call gives that level's `Data`, which shares the tensors.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGToData()(nag).num_nodes
    2
    """

    _IN_TYPE = NAG

    def _process(self, nag: NAG) -> Data:
        if len(nag) != 1:
            raise ValueError(f"NAGToData takes a NAG of one level, but this one has {len(nag)}")
        return copy.copy(nag[-1])


def _origin_for(pos: Tensor, dtype: torch.dtype) -> Tensor:
    """The median on each axis that lies too far from 0 for `dtype`, and 0 on the others.

    Too far is where float32 errs by half a millimetre, or where the error is far more than a cloud
    around 0 would have.
    """
    if len(pos) == 0:
        return pos.new_zeros(pos.shape[1:], dtype=torch.float64)
    errors, usual = rounding_errors(pos, dtype)
    is_coarse = errors > min(5e-4 * torch.finfo(dtype).eps / torch.finfo(torch.float32).eps, usual)
    if not is_coarse.any():
        return torch.zeros_like(errors, dtype=torch.float64)
    median = pos.detach().nan_to_num(0, 0, 0).median(0).values
    return median.float().nan_to_num(0, 0, 0).double().where(is_coarse, 0)


def _with_origin(nag: NAG, origin: Tensor) -> NAG:
    """Moves `origin` from all positions to `pos_offset`, so that their sum stays."""
    levels, offset = [copy.copy(level) for level in nag], 0
    for level in levels:
        offset = getattr(level, "pos_offset", offset)
        for key, value in level.items():
            if level.role(key) == "position":
                level[key] = value - origin
        total = origin + torch.as_tensor(offset, dtype=origin.dtype, device=origin.device)
        level.set("pos_offset", total, "global")
    return wrap_levels(levels, nag.start_i_level)


class Cast(Transform):
    """Casts the floats and the integers of a `Data`, also inside `sub` and `obj`.

    Map coordinates need float64. When they are narrowed, an origin is subtracted from them
    and added to `pos_offset`, so that `pos + pos_offset` stays. Booleans, pointers, `pos_offset`
    and float64 records, such as `gps_time`, keep their types. A value that does not fit is an
    error, except for a field's no-data value, which becomes NaN.

    Args:
        fp_dtype: The type of floats. Each type may be given by its name, such as "half".
        int_dtype: The type of integers.
        rgb_to_float: Whether colours become floats on the scale of 1. Otherwise they become
            uint8. Float colours are taken to be on the scale of 255 if any of them reaches 2.
        pos_dtype: The type of positions. The default is `fp_dtype`.
        optimal_int_dtype: Whether each integer attribute gets the narrowest type that holds it.

    Returns:
        A call gives the `Data` in those types.

    >>> T.Cast()(ns.Data(rgb=torch.tensor([[255, 51, 0]], dtype=torch.uint8))).rgb
    tensor([[1.0000, 0.2000, 0.0000]])
    >>> cloud = T.Cast()(ns.Data(pos=torch.tensor([[0, 6632000.125, 9]], dtype=torch.float64)))
    >>> cloud.pos.tolist(), cloud.pos_offset.tolist()
    ([[0.0, 0.125, 9.0]], [0.0, 6632000.0, 0.0])
    """

    fp_dtype = Setting(_check.dtype, True)
    int_dtype = Setting(_check.dtype, False)
    pos_dtype = fp_dtype.or_none()
    rgb_to_float = optimal_int_dtype = FLAG

    def __init__(
        self,
        fp_dtype: torch.dtype | str = torch.float,
        int_dtype: torch.dtype | str = torch.long,
        rgb_to_float: bool = True,
        *,
        pos_dtype: torch.dtype | str | None = None,
        optimal_int_dtype: bool = False,
    ) -> None:
        self.fp_dtype, self.int_dtype, self.pos_dtype = fp_dtype, int_dtype, pos_dtype
        self.rgb_to_float, self.optimal_int_dtype = rgb_to_float, optimal_int_dtype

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
            dtype = (self.pos_dtype if role == "position" else None) or self.fp_dtype
            return cast_floats(key, value, dtype, role)
        dtype = narrowest_type(value) if self.optimal_int_dtype else self.int_dtype
        return value if value.dtype == dtype else fit_integers(key, value, dtype)

    def _near_the_origin(self, nag: NAG) -> NAG:
        """Gives each batch item an origin of its own, where the new type needs one."""
        pos, dtype = nag[nag.start_i_level].pos, self.pos_dtype or self.fp_dtype
        is_cloud = isinstance(pos, Tensor) and pos.is_floating_point() and pos.dim() == 2
        if not is_cloud or pos.itemsize <= dtype.itemsize:
            return nag
        items = nag.to_nag_list() if isinstance(nag, NAGBatch) else [nag]
        origins = [_origin_for(item[nag.start_i_level].pos, dtype) for item in items]
        if not any(origin.any() for origin in origins):
            return nag
        moved = list(map(_with_origin, items, origins))
        return NAGBatch.from_nag_list(moved) if isinstance(nag, NAGBatch) else moved[0]

    def _cast_level(self, data: Data, done: Collection[str] = ()) -> Data:
        out, no_data = copy.copy(data), no_data_masks(data) if HEADER in data else {}
        for key, value in data._values.items():
            if key in no_data and value.is_floating_point():
                is_void = no_data[key].view(-1, *[1] * (value.dim() - 1))
                value = value.masked_fill(is_void & value.to(self.fp_dtype).isinf(), math.nan)
            if key not in done:
                out._values[key] = self._cast(key, value, data._role(key))
        if isinstance(out, Batch):
            out._forget_index_types()
        return out

    def _process(self, data: Any) -> Any:
        return self._cast_level(self._near_the_origin(wrap_levels([data], 0))[0])


class NAGCast(OnEachLevel, Cast):
    """Applies `Cast` to every level of a NAG. All levels get the same origin.

    Args:
        fp_dtype, int_dtype, rgb_to_float, pos_dtype, optimal_int_dtype: As for `Cast`.

    Returns:
        A call gives the NAG in those types.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> T.NAGCast(fp_dtype=torch.double)(nag)[1].pos.dtype
    torch.float64
    """

    _EFFECTS = Effects(writes=NODES | EDGES | {"global"}, puts_off="itself")
    # The levels share one origin, so none can be left out.
    level = Setting(lambda name, level: _check.choice(name, level, ["all"]))

    def _process(self, nag: NAG) -> NAG:
        levels = []
        for i_level, level in enumerate(self._near_the_origin(nag), nag.start_i_level):
            with naming(f"level {i_level}"):
                levels.append(self._cast_level(level))
        return wrap_levels(levels, nag.start_i_level)

    def _put_off(self, pending: Pending) -> bool:
        """Postpones the cast until the rows are gathered, and says whether it could.

        That gives the same result only if the cast widens each value exactly, to the types that
        the samplers compute in anyway.
        """
        pos_dtype = self.pos_dtype or self.fp_dtype
        types = self.fp_dtype, pos_dtype, self.int_dtype, self.optimal_int_dtype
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
                    level.put(key, self._cast(key, colors, pending.sources[position]._role(key)))
        pending.row_step = lambda position, data: self._cast_level(data, rescaled[position])
        return True
