"""The floor of an indoor scan: the lowest of its large level surfaces. Lengths are in metres."""

import torch
from torch import Tensor

from ..ops.group import aggregate
from ..ops.sample import random_subset
from ..ops.voxel import voxelize
from ._clouds import dots, mean_of_all

_SAMPLE = 2000
_CELL = 0.5
# Heights are binned into this many layers around their median, and those beyond go in the end
# layers. A slab is two adjacent layers, so a surface on the border between two lies in one slab.
_LAYER, _LAYERS = 0.05, 8000


def _layers(heights: Tensor, thickness: float, count: int) -> Tensor:
    return (heights * (1 / thickness)).floor().add(count // 2).clamp(0, count - 1).long()


def _tilt(sample: Tensor) -> Tensor:
    """The slopes along x and y at which the heights crowd into the fewest slabs.

    Floors, ceilings and tables all agree on them. Each round searches a finer grid around the best.
    """
    radius = float(sample[:, :2].abs().amax(1).kthvalue(len(sample) * 9 // 10 or 1).values)
    # The smallest changes come first, and so win a tie.
    moves = sample.new_tensor([0, 1, -1, 2, -2, 3, -3])
    moves, count = torch.cartesian_prod(moves, moves), 1000
    starts = torch.arange(len(moves), device=sample.device)[:, None] * count
    x, y, z = sample.T.contiguous()
    best, step = sample.new_zeros(2), 0.04
    for _ in range(6):
        tilts = best + step * moves
        heights = z - tilts[:, :1] * x - tilts[:, 1:] * y
        layers = _layers(heights, max(step * radius, _LAYER / 2), count) + starts
        sizes = layers.flatten().bincount(minlength=len(moves) * count).view(-1, count)
        best = tilts[(sizes[:, 1:] + sizes[:, :-1]).square().sum(1).argmax()]
        if step * radius < _LAYER / 2:
            break
        step /= 3
    return best


def _in_slabs(layers: Tensor) -> Tensor:
    """Counts the entries of `layers` in each slab. Slab i is the layers i and i + 1."""
    counts = layers.bincount(minlength=_LAYERS + 1)
    return counts[1:] + counts[:-1]


def _is_peak(counts: Tensor) -> Tensor:
    """Which slabs stand out from those nearby. Walls and noise fill all alike, so they do not."""
    is_highest = counts >= torch.maximum(counts.roll(1), counts.roll(-1))
    return is_highest & (2 * counts > 3 * (counts.roll(4) + counts.roll(-4)))


def _lowest_level(xy: Tensor, heights: Tensor) -> float:
    """The height of the lowest slab that is a large surface, and not a patch of reflections.

    Surfaces are compared by the cells that they cover, as a count of points favours the ceiling.
    """
    layers = _layers(heights, _LAYER, _LAYERS)
    cells, corners = voxelize(xy.clamp(-1e9, 1e9), _CELL, rounding="floor")
    # A slab's area is the number of cells with a point in it. A cell that has points in both of its
    # layers must count only once.
    layer, cell = voxelize(torch.stack([layers, cells], 1).double(), 1.0)[1].unbind(1)
    has_next = (cell[1:] == cell[:-1]) & (layer[1:] == layer[:-1] + 1)
    areas = _in_slabs(layer) - layer[:-1][has_next].bincount(minlength=_LAYERS)
    is_surface = _is_peak(areas) | _is_peak(_in_slabs(layers))
    if not is_surface.any():
        is_surface = areas > 0
    areas *= is_surface
    # Areas are compared with the largest surface that is often the lowest in its cell. That rules
    # out the ceiling, beside which a floor under much furniture would look like a patch.
    exposed = _in_slabs(aggregate(layers, cells, "min", len(corners))) * is_surface
    reference = areas[4 * exposed >= exposed.max()].max()
    slab = int((2 * areas >= reference).nonzero()[0])
    return (slab + 1 - _LAYERS // 2) * _LAYER


def _fitted_plane(points: Tensor, places: Tensor) -> Tensor:
    """The heights at `places` of the least-squares plane through `points`."""
    mean = mean_of_all(points)
    spread = points - mean
    xx, xy, xz = mean_of_all(spread * spread[:, :1])[0].tolist()
    _, yy, yz = mean_of_all(spread * spread[:, 1:2])[0].tolist()
    # This keeps the plane level across points that lie on one line.
    xx, yy = (value + 1e-6 * (1 + xx + yy) for value in (xx, yy))
    slopes = [value / (xx * yy - xy * xy) for value in (xz * yy - yz * xy, yz * xx - xz * xy)]
    return mean[:, 2] + dots(places - mean[:, :2], places.new_tensor(slopes))


def floor_under(pos: Tensor) -> Tensor:
    """The height of the floor's plane at each of the `[points, 3]`, in float64."""
    sample = pos[random_subset(len(pos), _SAMPLE, 0, pos.device)].double()
    centre = sample.sort(0).values[len(sample) // 2]
    points = pos.double() - centre
    xy = points[:, :2]
    floor = dots(xy, _tilt(sample - centre))
    floor += _lowest_level(xy, points[:, 2] - floor)
    # Fitting to ever narrower bands leaves out the feet of walls and furniture.
    for band in (0.1, 0.05, 0.025):
        misses = points[:, 2] - floor
        rows = (misses.abs() <= band).nonzero()[:, 0]
        if len(rows):
            floor += _fitted_plane(torch.cat([xy[rows], misses[rows, None]], 1), xy)
    return floor + centre[2]
