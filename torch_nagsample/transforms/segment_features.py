"""Features of each segment, from its points."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..data._attributes import present_keys, tensor_of
from ..data._survey import no_data_masks, valid_groups
from ..data._types import cast_colors
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.group import aggregate
from ..ops.sample import sparse_sample
from ..ops.select import gather_rows
from ..ops.shapes import describe_shapes, log
from . import _check
from ._clouds import dots, lengths, positions
from .base import Transform
from .point_features import POINT_KEYS, SHAPE_KEYS

_EXTENTS = ("length", "surface", "volume")
_LOGS = (*(f"log_{key}" for key in _EXTENTS), "log_size")
_SUMMARISED = (*POINT_KEYS, "elevation", "intensity", "pos_room")


def _floats(points: Data, key: str) -> Tensor:
    values = tensor_of(points, key)
    if points.role(key) == "color":
        values = cast_colors(key, values, points._role(key), torch.float32)
    return values.float()


def _mean_normal(normals: Tensor, parents: Tensor, count: int) -> Tensor:
    """Normals of a wall point either way, so they are first turned to agree."""
    normals = normals / (lengths(normals) + 1e-4)[:, None]
    heights = normals[:, 2]
    is_steep = aggregate(heights.double().asin(), parents, "mean", count) < math.pi / 4
    lowest = torch.ops.nagsample._first_holders(
        heights, parents, aggregate(heights, parents, "min", count)
    )
    is_turned = is_steep[parents] & (dots(normals, normals[lowest[parents]]) < 0)
    mean = aggregate((-normals).where(is_turned[:, None], normals), parents, "mean", count)
    mean = mean / (lengths(mean) + 1e-4)[:, None]
    return (-mean).where(mean[:, 2:] < 0, mean)


def _deviation(values: Tensor, parents: Tensor, sizes: Tensor) -> Tensor:
    means = aggregate(values.double(), parents, "mean", len(sizes))
    squares = aggregate(
        (values - gather_rows([means], parents)[0]).square(), parents, "sum", len(sizes)
    )
    return (squares / (sizes - 1).clamp(min=1).view(-1, *[1] * (values.dim() - 1))).sqrt().float()


def _summary(
    name: str, key: str, values: Tensor, parents: Tensor, sizes: Tensor, is_void: Tensor | None
) -> Tensor:
    """The "mean" or the "std" of each segment, without the rows that hold no-data."""
    count = len(sizes)
    if is_void is not None:
        parents = valid_groups(parents, count, is_void)
        sizes = aggregate(torch.ones_like(parents), parents, "sum", count + 1)
    if name == "std":
        return _deviation(values, parents, sizes)[:count]
    if key == "normal":
        return _mean_normal(values, parents, len(sizes))[:count]
    return aggregate(values, parents, "mean", len(sizes))[:count]


class SegmentFeatures(Transform):
    """On levels 1 and up, stores the shape of a sample of each segment's points, and `mean_<key>`
    and `std_<key>` over all of them.

    `strict` refuses a key that the points lack. Superpoint Transformer 3 has `double_verticality`.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> describe = T.SegmentFeatures(keys=["normal", "log_size"], mean_keys=[], std_keys=[])
    >>> describe(nag)[1].normal.shape[1]
    3
    """

    _IN_TYPE = NAG

    def __init__(
        self,
        n_max: int = 32,
        n_min: int = 5,
        keys: str | Sequence[str] | None = None,
        mean_keys: str | Sequence[str] | None = None,
        std_keys: str | Sequence[str] | None = None,
        strict: bool = True,
        *,
        double_verticality: bool = False,
    ) -> None:
        self.n_max, self.n_min = _check.integer("n_max", n_max, 0), _check.integer("n_min", n_min)
        _check.quota(self.n_max, self.n_min)
        usual = [key for key in (*SHAPE_KEYS, *_LOGS) if key not in _EXTENTS]
        self.keys = _check.keys("keys", usual if keys is None else keys)
        self.mean_keys = _check.keys("mean_keys", _SUMMARISED if mean_keys is None else mean_keys)
        self.std_keys = _check.keys("std_keys", _SUMMARISED if std_keys is None else std_keys)
        self.strict = _check.flag("strict", strict)
        self.double_verticality = _check.flag("double_verticality", double_verticality)

    def _shapes(self, pos: Tensor, parents: Tensor, sizes: Tensor) -> dict[str, Tensor]:
        idx, pointers = sparse_sample(parents, self.n_max, self.n_min)
        pointers = torch.cat([pointers, pointers[-1:].expand(len(sizes) + 1 - len(pointers))])
        found = describe_shapes(pos, idx, pointers)
        found["verticality"] *= 1 + self.double_verticality
        found |= {f"log_{key}": log(found[key].double() + 1).float() for key in _EXTENTS}
        found["log_size"] = (log((sizes.double() + 1) * 0.5) * 0.1).float()[:, None]
        return {key: found[key].clone() for key in self.keys if key in found}

    def _process(self, nag: NAG) -> NAG:
        points, levels = nag[0], [copy.copy(level) for level in nag]
        means, deviations = (
            {key: _floats(points, key) for key in present_keys(points, keys, self.strict)}
            for keys in (self.mean_keys, self.std_keys)
        )
        pos, masks = positions(points), no_data_masks(points)
        for i, level in enumerate(levels[1:], 1):
            parents, sizes = nag.get_super_index(i), nag.get_sub_size(i)
            found = self._shapes(pos, parents, sizes) if self.keys else {}
            for name, columns in (("mean", means), ("std", deviations)):
                for key, values in columns.items():
                    found[f"{name}_{key}"] = _summary(
                        name, key, values, parents, sizes, masks.get(key)
                    )
            for key, values in found.items():
                level.set(key, values, "node")
        return wrap_levels(levels, 0)
