"""The bare ground under an aerial scan."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_real, expect
from ._fake import fake, indices, unknown_length


def terrain(
    pos: Tensor,
    slope: float | int = 0.15,
    wall_height: float | int = 2.5,
    max_width: float | int = 150.0,
) -> tuple[Tensor, Tensor]:
    """A raster of the ground under a scan, without its buildings, vegetation and low outliers.

    `pos` is `[points, 3]`, in metres and with z up. Only the lowest point of each square metre
    counts, and the order of the points does not.

    A bump is no ground if it rises by more than `slope` times its radius, beyond what the hillside
    around it explains. Nor is a roof, which stands on steps of at least `wall_height` and is at
    most `max_width` across, diagonals included.

    The result is `(heights, corner)`. `heights` is `[rows, columns]` of float64, and `corner` is
    `[2]` of int64: `heights[i, j]` is the ground at `corner + (j + 0.5, i + 0.5)`. The raster
    reaches two cells beyond the points' bounding box, and may have 2^26 cells. Within 16 m of a
    point it has a height, and farther away it may hold NaN. `GroundElevation` takes any extent.

    >>> xy = torch.cartesian_prod(torch.arange(40.0), torch.arange(40.0))
    >>> on_roof = ((xy - 20).abs() < 10).all(1, keepdim=True)
    >>> heights, corner = ns.terrain(torch.cat([xy, 100 + 6 * on_roof], 1))
    >>> heights.shape, corner.tolist(), heights[22, 22].item()
    (torch.Size([44, 44]), [-2, -2], 100.0)
    """
    if not torch.jit.is_scripting():
        expect(Tensor, pos=pos)
        expect(float, slope=slope, wall_height=wall_height, max_width=max_width)
    return torch.ops.nagsample.terrain(
        pos.detach(), as_real(slope), as_real(wall_height), as_real(max_width)
    )


@fake("terrain")
def _fake_terrain(pos: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return pos.new_empty((unknown_length(), unknown_length()), dtype=torch.float64), indices(pos, 2)
