"""The height of each point above the ground."""

import copy
from typing import Any

import torch
from torch import Tensor

from ..data._survey import GROUND_MODEL, absolute_positions
from ..data.data import Data
from ..ops.geometry import count_on_planes
from ..ops.group import aggregate, first_holders
from ..ops.neighbors import nearest_neighbors
from ..ops.sample import random_bits
from ..ops.voxel import voxelize
from . import _check
from ._check import COUNT, NUMBER, Setting
from ._clouds import Rows, dots, item_by_item, mean_of_all, needed, positions
from ._floor import floor_under
from ._terrain import MARGIN, terrain_under
from .base import Transform

_OPTIONS: dict[str, dict[str, Any]] = {
    "terrain": {"slope": 0.15, "wall_height": 2.5, "max_width": 150.0},
    "floor": {},
    "ransac": {"random_state": 0, "residual_threshold": 1e-3},
    "knn": {"k": 3, "r_max": 1},
}
_PLANES = 100


def _lowest_in_cells(pos: Tensor, size: float) -> Tensor:
    cells, corners = voxelize((pos[:, :2] / pos.new_full((), size)).trunc().double(), 1.0)
    lowest = aggregate(pos[:, 2], cells, "min", len(corners))
    rows = first_holders(pos[:, 2], cells, lowest)
    return pos.new_zeros(len(pos), dtype=torch.bool).index_fill_(0, rows, True)


def _slopes(u: Tensor, v: Tensor) -> Tensor:
    """Solves a x + b y = z for the rows (x, y, z) of both. Parallel rows give NaN or inf."""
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


def _mean_of_nearest(ground: Tensor, pos: Tensor, k: int, r_max: float) -> Tensor:
    index, squares = nearest_neighbors(ground[:, :2], min(k, len(ground)), pos[:, :2])
    is_near = squares <= r_max**2
    weights = (1 / (squares.double() + 1e-3)).where(is_near | ~is_near[:, :1], 0)
    return dots(weights, ground[:, 2][index]) / dots(weights, weights.new_ones(()))


def with_elevation(data: Data, ground: Tensor, scale: float, model: str) -> Data:
    """`data` with `elevation`, from the `[points]` heights of the ground in the frame of `pos`.

    "terrain" and "floor" store their name in `ground_model`. The other models store none, so that
    their results can be batched with those of releases before 0.3.
    """
    out = copy.copy(data)
    heights = needed(data, "pos").detach()[:, 2].double() - ground
    out.set("elevation", (heights * (1 / scale)).float()[:, None], "node")
    # Removed first, as a batch may hold a name for each item.
    out.set(GROUND_MODEL, None)
    if model in ("terrain", "floor"):
        out.set(GROUND_MODEL, model, "global")
    return out


class GroundElevation(Transform):
    """Stores each point's height above the ground. Each batch item has its own ground.

    The first three arguments choose the ground points for "ransac" and "knn". It is an error if
    no point passes them. "terrain" and "floor" read only the positions, which must be in metres.

    Args:
        z_threshold: If given, ground points lie within this height of the lowest point.
        verticality_threshold: If given, their `verticality` is below this.
        xy_grid: If given, each is the lowest point in its cell of this size.
        model: "terrain" follows hills, passes under buildings and forest, and ignores low
            outliers. "floor" is the plane of the lowest floor of an indoor scan. "ransac" is
            Superpoint Transformer's plane, and "knn" its mean of the nearest ground points.
        scale: The heights are divided by this. 0 or less turns the step off.
        **kwargs: The model's options. "terrain" has `slope`, `wall_height` and `max_width` (at
            most 160), as in `terrain`. "ransac" has `random_state` and `residual_threshold`. "knn"
            averages the `k` (3) ground points that are nearest in x and y. It leaves out those
            farther than `r_max` (1), unless all are.

    Returns:
        A call gives the `Data` with `elevation`, as `[points, 1]` of float32. "terrain" and
        "floor" also store their name as `ground_model`.

    >>> xy = torch.cartesian_prod(torch.arange(20.0), torch.arange(20.0))
    >>> hillside = torch.cat([xy, 0.5 * xy[:, :1]], 1)
    >>> cloud = ns.Data(pos=torch.cat([hillside, torch.tensor([[10.0, 10, 11]])]))
    >>> T.GroundElevation(scale=3)(cloud).elevation[-1].round(decimals=2)
    tensor([2.])
    """

    z_threshold = verticality_threshold = xy_grid = Setting(_check.positive).or_none()
    model = Setting(_check.choice, list(_OPTIONS))
    scale = residual_threshold = r_max = NUMBER
    slope = Setting(_check.number, 0)
    wall_height = Setting(_check.positive)
    max_width = Setting(_check.number, 0, MARGIN)
    random_state = COUNT
    k = Setting(_check.integer, 1)

    def __init__(
        self,
        z_threshold: float | None = 1.5,
        verticality_threshold: float | None = None,
        xy_grid: float | None = None,
        model: str = "terrain",
        scale: float = 3.0,
        **kwargs: Any,
    ) -> None:
        self.z_threshold, self.verticality_threshold = z_threshold, verticality_threshold
        self.xy_grid, self.model, self.scale = xy_grid, model, scale
        for name, value in (_OPTIONS[model] | kwargs).items():
            if name not in _OPTIONS[model]:
                owners = [f"; it is one of {key!r}" for key in _OPTIONS if name in _OPTIONS[key]]
                hint = owners[0] if owners else f"; its options are {list(_OPTIONS[model])}"
                raise ValueError(f"{name!r} is not an option of {model!r}{hint}")
            setattr(self, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not _OPTIONS[self.model].keys() & state.keys():  # Before 0.4, they were in one dict.
            vars(self).update(vars(self).pop("kwargs", {}))

    def _filtered(self, data: Data, pos: Tensor, rows: Rows) -> Tensor:
        """The ground points among `pos`, which are these rows of `data`."""
        is_ground = pos.new_ones(len(pos), dtype=torch.bool)
        if self.z_threshold is not None and len(pos):
            is_ground &= pos[:, 2] - pos[:, 2].min() < self.z_threshold
        if self.verticality_threshold is not None:
            is_ground &= needed(data, "verticality").flatten()[rows] < self.verticality_threshold
        if self.xy_grid is not None:
            is_ground &= _lowest_in_cells(pos, self.xy_grid)
        if not is_ground.any():
            raise ValueError(f"none of the {len(pos)} points passes the filters for the ground")
        return pos[is_ground]

    def _ground(self, data: Data, pos: Tensor, rows: Rows) -> Tensor:
        options = {name: getattr(self, name, usual) for name, usual in _OPTIONS[self.model].items()}
        if self.model == "terrain":
            return terrain_under(pos, **options)
        if self.model == "floor":
            return floor_under(pos) if len(pos) else pos.new_empty(0)
        if self.model == "ransac":
            return _plane_by_ransac(self._filtered(data, pos, rows), pos, **options)
        return _mean_of_nearest(self._filtered(data, pos, rows), pos, **options)

    def _ground_of_each_item(self, data: Data, pos: Tensor) -> Tensor:
        return item_by_item(data.batch, lambda rows: self._ground(data, pos[rows], rows))

    def _process(self, data: Data) -> Data:
        if self.scale <= 0:
            return copy.copy(data)
        pos = positions(data)
        if self.model != "terrain":
            return with_elevation(
                data, self._ground_of_each_item(data, pos), self.scale, self.model
            )
        # The cells are in map coordinates, so tiles with different offsets share them.
        absolute = absolute_positions(data)
        heights = absolute[:, 2] - self._ground_of_each_item(data, absolute)
        return with_elevation(data, pos[:, 2] - heights, self.scale, self.model)
