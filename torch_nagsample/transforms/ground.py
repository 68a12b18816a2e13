"""The height of each point above the ground."""

import copy
from typing import Any

import torch
from torch import Tensor

from ..data.data import Data
from ..ops.group import aggregate
from ..ops.sample import random_bits
from ..ops.search import nearest_neighbors
from ..ops.shapes import count_on_planes
from ..ops.voxel import voxelize
from . import _check
from ._clouds import dots, mean_of_all, needed, positions
from .base import Transform

_OPTIONS = {"ransac": {"random_state": 0, "residual_threshold": 1e-3}, "knn": {"k": 3, "r_max": 1}}
_PLANES = 100


def _lowest_in_cells(pos: Tensor, size: float) -> Tensor:
    cells, corners = voxelize((pos[:, :2] / pos.new_full((), size)).trunc().double(), 1.0)
    lowest = aggregate(pos[:, 2], cells, "min", len(corners))
    rows = torch.ops.nagsample._first_holders(pos[:, 2], cells, lowest)
    return pos.new_zeros(len(pos), dtype=torch.bool).index_fill_(0, rows, True)


def _slopes(u: Tensor, v: Tensor) -> Tensor:
    """Solves a x + b y = z for the rows (x, y, z) of both. Not finite where no one plane does."""
    (ux, uy, uz), (vx, vy, vz) = u.unbind(-1), v.unbind(-1)
    return torch.stack([uz * vy - vz * uy, ux * vz - vx * uz], -1) / (ux * vy - vx * uy)[..., None]


def _plane_by_ransac(
    ground: Tensor, pos: Tensor, random_state: int, residual_threshold: float
) -> Tensor:
    points = ground.double() - ground[0]
    drawn = points[random_bits(3 * _PLANES, random_state, ground.device) % len(points)]
    first, second, third = drawn.view(3, _PLANES, 3)
    slopes = _slopes(second - first, third - first)
    planes = torch.cat([slopes, (first[:, 2] - dots(slopes, first[:, :2]))[:, None]], 1).float()
    x, y, z = axes = points.T.float().contiguous()
    counts = count_on_planes(axes, planes, residual_threshold)
    best = int((counts == counts.max()).nonzero()[0])
    if counts[best] < 3:
        return mean_of_all(ground[:, 2].double())
    a, b, c = planes[best]
    inliers = points[(a * x + b * y + c - z).abs() <= residual_threshold]
    centre = mean_of_all(inliers)
    spread = inliers - centre
    fitted = _slopes(*(mean_of_all(spread * spread[:, i, None]) for i in (0, 1)))
    fitted = fitted.where(fitted.isfinite().all(), slopes[best])
    centre = centre + ground[0]
    return centre[:, 2] + dots(pos[:, :2] - centre[:, :2], fitted)


def _mean_of_nearest(data: Data, pos: Tensor, is_ground: Tensor, k: int, r_max: float) -> Tensor:
    ground, batch = pos[is_ground], data.batch
    items = None if batch is None else batch[is_ground]
    index, squares = nearest_neighbors(
        ground[:, :2], min(k, len(ground)), pos[:, :2], None, items, batch
    )
    if len(stranded := (index[:, 0] < 0).nonzero()):
        raise ValueError(f"batch item {int(batch[stranded[0, 0]])} has no ground points")
    is_near = squares <= r_max**2
    weights = (1 / (squares.double() + 1e-3)).where((is_near | ~is_near[:, :1]) & (index >= 0), 0)
    return dots(weights, ground[:, 2][index]) / dots(weights, weights.new_ones(()))


class GroundElevation(Transform):
    """Stores `elevation`, the height above the ground over `scale`.

    Ground points pass each filter that is given: within `z_threshold` of the lowest point, under
    `verticality_threshold`, and lowest in their cell of `xy_grid`. The `model` through them is a
    plane by "ransac" (`random_state`, `residual_threshold`), or a mean by "knn" (`k`, `r_max`).

    A cloud with no ground point is an error.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 5], [1, 0, 5], [0, 1, 5], [1, 1, 11]]))
    >>> T.GroundElevation(z_threshold=1.5, scale=3)(cloud).elevation[3]
    tensor([2.])
    """

    def __init__(
        self,
        z_threshold: float | None = 1.5,
        verticality_threshold: float | None = None,
        xy_grid: float | None = None,
        model: str = "ransac",
        scale: float = 3.0,
        **kwargs: Any,
    ) -> None:
        def optional(name: str, value: float | None) -> float | None:
            return None if value is None else _check.positive(name, value)

        self.z_threshold = optional("z_threshold", z_threshold)
        self.verticality_threshold = optional("verticality_threshold", verticality_threshold)
        self.xy_grid = optional("xy_grid", xy_grid)
        self.model = _check.choice("model", model, list(_OPTIONS))
        self.scale = _check.number("scale", scale)
        self.kwargs: dict[str, Any] = dict(_OPTIONS[model])  # type: ignore[call-overload]
        for name, value in kwargs.items():
            _check.choice(f"an option of {model!r}", name, list(self.kwargs))
            is_whole = name in ("k", "random_state")
            self.kwargs[name] = (_check.integer if is_whole else _check.number)(
                name, value, int(name == "k")
            )

    def _find_ground(self, data: Data, pos: Tensor) -> Tensor:
        is_ground = pos.new_ones(len(pos), dtype=torch.bool)
        if self.z_threshold is not None and len(pos):
            is_ground &= pos[:, 2] - pos[:, 2].min() < self.z_threshold
        if self.verticality_threshold is not None:
            is_ground &= needed(data, "verticality").flatten() < self.verticality_threshold
        if self.xy_grid is not None:
            is_ground &= _lowest_in_cells(pos, self.xy_grid)
        if not is_ground.any():
            raise ValueError(f"none of the {len(pos)} points passes the filters for the ground")
        return is_ground

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        if self.scale <= 0:
            return out
        pos = positions(data)
        is_ground = self._find_ground(data, pos)
        if self.model == "ransac":
            ground = _plane_by_ransac(pos[is_ground], pos, **self.kwargs)
        else:
            ground = _mean_of_nearest(data, pos, is_ground, **self.kwargs)
        out.set(
            "elevation", ((pos[:, 2].double() - ground) * (1 / self.scale)).float()[:, None], "node"
        )
        return out
