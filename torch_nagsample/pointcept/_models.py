"""The index work inside Point Transformer V3, on either device. These replace its functions."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..ops.group import aggregate_each, consecutive_cluster, list_groups, sort_codes
from ..ops.voxel import curve_codes, voxelize

STRUCTURE_MODULE = "pointcept.models.utils.structure"


def encode(
    grid_coord: Tensor, batch: Tensor | None = None, depth: int = 16, order: str = "z"
) -> Tensor:
    return curve_codes(grid_coord, depth, [order], batch)[0]


def _cells_of(point: Any) -> Tensor:
    if "grid_coord" in point:
        return point.grid_coord
    if "coord" not in point or "grid_size" not in point:
        raise ValueError("a Point needs grid_coord, or both coord and grid_size")
    offsets = point.coord - point.coord.amin(0)
    return torch.div(offsets, point.grid_size, rounding_mode="trunc").int()


def _serialized(codes: Tensor, depth: int) -> dict[str, Any]:
    order, inverse = sort_codes(codes)
    return {
        "serialized_depth": depth,
        "serialized_code": codes,
        "serialized_order": order,
        "serialized_inverse": inverse,
    }


def serialization(
    self: Any, order: Sequence[str] = "z", depth: int | None = None, shuffle_orders: bool = False
) -> None:
    """`Point.serialization`."""
    self["order"], self["grid_coord"] = order, _cells_of(self)
    if depth is None:
        depth = (int(self.grid_coord.max()) + 1).bit_length()
    orders = [order] if isinstance(order, str) else list(order)
    if shuffle_orders:
        orders = [orders[i] for i in torch.randperm(len(orders)).tolist()]
    self.update(_serialized(curve_codes(self.grid_coord, depth, orders, self.batch), depth))


def _pooled(
    layer: Any, point: Any, cluster: Tensor, known: dict[str, Any], means: Sequence[str]
) -> Any:
    """The coarser `Point`, with the `known` keys, the pooled features, and the `means` of some."""
    means = [key for key in means if key in point]
    values = [layer.proj(point.feat), *(point[key] for key in means)]
    reductions = [layer.reduce] + ["mean"] * len(means)
    reduced = aggregate_each(values, cluster, reductions, len(known["batch"]), True)
    keys = dict(zip(["feat", *means], reduced)) | known
    keys |= {key: point[key] for key in ("condition", "context") if key in point}
    if layer.traceable:
        keys |= {"pooling_inverse": cluster, "pooling_parent": point}
    pooled = importlib.import_module(STRUCTURE_MODULE).Point(keys)
    for module in layer.norm, layer.act:
        pooled = pooled if module is None else module(pooled)
    return pooled


def serialized_pooling(self: Any, point: Any) -> Any:
    """`SerializedPooling.forward`."""
    if "serialized_code" not in point:
        raise ValueError("call point.serialization() before SerializedPooling")
    levels = (math.ceil(self.stride) - 1).bit_length()
    if levels > point.serialized_depth:
        levels = 0
    # The cells of one parent agree in the leading bits of every curve, so any of them will do.
    cluster, member = consecutive_cluster(point.serialized_code[0] >> 3 * levels)
    codes = point.serialized_code.index_select(1, member) >> 3 * levels
    if self.shuffle_orders:
        codes = codes[torch.randperm(len(codes))]
    known = _serialized(codes, point.serialized_depth - levels)
    known["grid_coord"] = point.grid_coord.index_select(0, member) >> levels
    known["batch"] = point.batch.index_select(0, member)
    pooled = _pooled(self, point, cluster, known, ["coord"])
    pooled.sparsify()
    return pooled


def grid_pooling(self: Any, point: Any) -> Any:
    """`GridPooling.forward`."""
    # With the axes reversed, voxels are numbered by (batch, x, y, z), as in Pointcept.
    cluster, cells = voxelize(_cells_of(point).flip(1), self.stride, point.batch, "floor")
    pointers, members = list_groups(cluster, len(cells), True)
    known: dict[str, Any] = {
        "grid_coord": cells.flip(1),
        "batch": point.batch[members[pointers[:-1]]],
    }
    known |= {key: point[key] for key in ("name", "split") if key in point}
    if "grid_size" in point:
        known["grid_size"] = point.grid_size * self.stride
    if self.traceable:
        known["idx_ptr"] = pointers
    pooled = _pooled(self, point, cluster, known, ["coord", "origin_coord", "color"])
    pooled.serialization(order=point.order, shuffle_orders=self.shuffle_orders)
    pooled.sparsify()
    return pooled
