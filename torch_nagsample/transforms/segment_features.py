"""Features of each segment, from its points."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..data._attributes import present_keys, tensor_of
from ..data._survey import no_data_masks
from ..data._types import cast_colors
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.geometry import describe_shapes, log
from ..ops.group import aggregate, consecutive_cluster, first_holders, group_by
from ..ops.sample import draw_seed, sparse_sample
from ..ops.select import gather_rows
from . import _check
from ._check import COUNT, FLAG, Setting
from ._clouds import Rows, dots, item_by_item, lengths, positions
from .base import Transform
from .point_features import POINT_KEYS, SHAPE_KEYS

_EXTENTS = ("length", "surface", "volume")
_LOGS = (*(f"log_{key}" for key in _EXTENTS), "log_size")
_SUMMARISED = (*POINT_KEYS, "elevation", "intensity", "pos_room")
_USUAL = tuple(key for key in (*SHAPE_KEYS, *_LOGS) if key not in _EXTENTS)


def _floats(points: Data, key: str) -> Tensor:
    values = tensor_of(points, key)
    if points.role(key) == "color":
        values = cast_colors(key, values, points._role(key), torch.float32)
    return values.float()


def _mean_normal(normals: Tensor, parents: Tensor, count: int) -> Tensor:
    """Each segment's mean normal. A wall's normals point either way, so they are aligned first."""
    normals = normals / (lengths(normals) + 1e-4)[:, None]
    heights = normals[:, 2]
    is_steep = aggregate(heights.double().asin(), parents, "mean", count) < math.pi / 4
    lowest = first_holders(heights, parents, aggregate(heights, parents, "min", count))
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
    """The "mean" or the "std" of each segment, leaving out the rows that hold no-data."""
    count = len(sizes)
    if is_void is not None:
        # They go to a spare segment. One with no other rows keeps its last, and so gets no-data.
        rows = torch.arange(len(parents), device=parents.device)
        last = aggregate(rows.where(is_void, len(parents)), parents, "max", count)
        parents = parents.masked_fill(is_void & (last[parents] != rows), count)
        sizes = aggregate(torch.ones_like(parents), parents, "sum", count + 1)
    if name == "std":
        return _deviation(values, parents, sizes)[:count]
    if key == "normal":
        return _mean_normal(values, parents, len(sizes))[:count]
    return aggregate(values, parents, "mean", len(sizes))[:count]


class SegmentFeatures(Transform):
    """Describes each segment on levels 1 and up by its shape and by its points' attributes.

    Args:
        n_max, n_min: The shape is computed from a random sample of the segment's points. These
            bound its size, as in `sparse_sample`.
        keys: The shape features: those of `PointFeatures`, and `log_length`, `log_surface`,
            `log_volume` and `log_size`. The default is all but `length`, `surface` and `volume`.
        mean_keys: The point attributes whose mean is stored, as `mean_<key>`. The default is all
            features of `PointFeatures`, with `elevation`, `intensity` and `pos_room`.
        std_keys: The same for the standard deviation, as `std_<key>`.
        strict: Whether it is an error if the points lack one of those attributes.
        double_verticality: Whether to double `verticality`, as Superpoint Transformer 3 does.

    Returns:
        A call gives the NAG with the features in float32. `normal` is `[segments, 3]`, the other
        shape features are `[segments, 1]`, and a mean or deviation has its attribute's columns.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> describe = T.SegmentFeatures(keys=["normal", "log_size"], mean_keys=[], std_keys=[])
    >>> describe(nag)[1].normal.shape[1]
    3
    """

    n_max = n_min = COUNT
    keys = Setting(_check.keys, _USUAL)
    mean_keys = std_keys = Setting(_check.keys, _SUMMARISED)
    strict = double_verticality = FLAG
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
        self.n_max, self.n_min, self.keys, self.mean_keys = n_max, n_min, keys, mean_keys
        self.std_keys, self.strict, self.double_verticality = std_keys, strict, double_verticality
        _check.quota(n_max, n_min)

    def _sample(self, parents: Tensor, batch: Tensor | None) -> tuple[Tensor, Tensor]:
        """As `sparse_sample`. Its draws follow a segment's number, so each item counts from 0."""
        if batch is None:
            return sparse_sample(parents, self.n_max, self.n_min)
        seed = draw_seed()

        def is_drawn(rows: Rows) -> Tensor:
            own = consecutive_cluster(parents[rows])[0]
            idx = sparse_sample(own, self.n_max, self.n_min, seed=seed)[0]
            return torch.zeros_like(own, dtype=torch.bool).index_fill_(0, idx, True)

        idx = item_by_item(batch, is_drawn).nonzero()[:, 0]
        pointers, order = group_by(parents[idx])
        return idx[order], pointers

    def _shapes(
        self, pos: Tensor, parents: Tensor, sizes: Tensor, batch: Tensor | None
    ) -> dict[str, Tensor]:
        idx, pointers = self._sample(parents, batch)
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
            found = self._shapes(pos, parents, sizes, points.batch) if self.keys else {}
            for name, columns in (("mean", means), ("std", deviations)):
                for key, values in columns.items():
                    found[f"{name}_{key}"] = _summary(
                        name, key, values, parents, sizes, masks.get(key)
                    )
            for key, values in found.items():
                level.set(key, values, "node")
        return wrap_levels(levels, 0)
