"""The height of each point above the ground."""

import copy
from typing import Any

import torch
from torch import Tensor

from .._errors import naming
from ..data._survey import GROUND_MODEL, absolute_positions
from ..data.data import Data
from ..ops.group import aggregate, consecutive_cluster, group_by
from ..ops.sample import random_bits
from ..ops.search import nearest_neighbors
from ..ops.shapes import count_on_planes
from ..ops.voxel import voxelize
from . import _check
from ._clouds import dots, mean_of_all, needed, positions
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


def _mean_of_nearest(ground: Tensor, pos: Tensor, k: int, r_max: float) -> Tensor:
    index, squares = nearest_neighbors(ground[:, :2], min(k, len(ground)), pos[:, :2])
    is_near = squares <= r_max**2
    weights = (1 / (squares.double() + 1e-3)).where(is_near | ~is_near[:, :1], 0)
    return dots(weights, ground[:, 2][index]) / dots(weights, weights.new_ones(()))


def _checked_option(name: str, value: Any) -> float:
    if name in ("k", "random_state"):
        return _check.integer(name, value, int(name == "k"))
    if name == "wall_height":
        return _check.positive(name, value)
    return _check.number(name, value, *{"slope": [0], "max_width": [0, MARGIN]}.get(name, []))


def with_elevation(data: Data, ground: Tensor, scale: float, model: str) -> Data:
    """`data` with `elevation`, from the `[points]` heights of the ground in the frame of `pos`.

    "terrain" and "floor" leave their name in `ground_model`. The other models leave none, like the
    releases that had only those.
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
    """Stores `elevation`, the height above the ground over `scale`, as `[points, 1]` of float32.

    Each batch item has its own ground. `model` says how it is found, and `kwargs` are its options:

    - "terrain" follows hills, passes under buildings and forest, and ignores low outliers. Its
      options are those of `terrain`: `slope`, `wall_height` and `max_width`, which is at most 160.
    - "floor" is the plane of the lowest floor of an indoor scan, whatever is reflected below it.
    - "ransac" is Superpoint Transformer's plane (`random_state`, `residual_threshold`).
    - "knn" is its mean of the nearest ground points (`k`, `r_max`).

    "terrain" and "floor" read only the positions, which must be in metres, and store their name as
    `ground_model`. The three filters belong to "ransac" and "knn" alone. Their ground points pass
    each that is given: within `z_threshold` of the lowest point, under `verticality_threshold`,
    and lowest in their cell of `xy_grid`. A cloud with no such point is an error.

    With a `scale` of 0 or less, nothing is stored.

    >>> xy = torch.cartesian_prod(torch.arange(20.0), torch.arange(20.0))
    >>> hillside = torch.cat([xy, 0.5 * xy[:, :1]], 1)
    >>> cloud = ns.Data(pos=torch.cat([hillside, torch.tensor([[10.0, 10, 11]])]))
    >>> T.GroundElevation(scale=3)(cloud).elevation[-1].round(decimals=2)
    tensor([2.])
    """

    def __init__(
        self,
        z_threshold: float | None = 1.5,
        verticality_threshold: float | None = None,
        xy_grid: float | None = None,
        model: str = "terrain",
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
        self.kwargs = dict(_OPTIONS[model])
        for name, value in kwargs.items():
            if name not in self.kwargs:
                owners = [f"; it is one of {key!r}" for key in _OPTIONS if name in _OPTIONS[key]]
                hint = owners[0] if owners else f"; its options are {list(self.kwargs)}"
                raise ValueError(f"{name!r} is not an option of {model!r}{hint}")
            self.kwargs[name] = _checked_option(name, value)

    def _filtered(self, data: Data, pos: Tensor, rows: Tensor | slice) -> Tensor:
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

    def _ground(self, data: Data, pos: Tensor, rows: Tensor | slice) -> Tensor:
        if self.model == "terrain":
            return terrain_under(pos, **self.kwargs)
        if self.model == "floor":
            return floor_under(pos) if len(pos) else pos.new_empty(0)
        if self.model == "ransac":
            return _plane_by_ransac(self._filtered(data, pos, rows), pos, **self.kwargs)
        return _mean_of_nearest(self._filtered(data, pos, rows), pos, **self.kwargs)

    def _ground_of_each_item(self, data: Data, pos: Tensor) -> Tensor:
        if data.batch is None or len(pos) == 0:
            return self._ground(data, pos, slice(None))
        ground = pos.new_empty(len(pos), dtype=torch.float64)
        pointers, order = group_by(consecutive_cluster(data.batch)[0])
        for rows in order.split(pointers.diff().tolist()):
            with naming(f"batch item {int(data.batch[rows[0]])}"):
                ground[rows] = self._ground(data, pos[rows], rows)
        return ground

    def _process(self, data: Data) -> Data:
        if self.scale <= 0:
            return copy.copy(data)
        pos = positions(data)
        if self.model != "terrain":
            return with_elevation(
                data, self._ground_of_each_item(data, pos), self.scale, self.model
            )
        # The cells lie on the map, so that tiles with different offsets share them.
        absolute = absolute_positions(data)
        heights = absolute[:, 2] - self._ground_of_each_item(data, absolute)
        return with_elevation(data, pos[:, 2] - heights, self.scale, self.model)


def spt_ground_elevation(*args: Any, **kwargs: Any) -> GroundElevation:
    """`GroundElevation` as Superpoint Transformer has it, where the default model is the plane."""
    if len(args) < 4:
        kwargs.setdefault("model", "ransac")
    return GroundElevation(*args, **kwargs)
