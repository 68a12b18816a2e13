"""Numbering the grid cells that points fall in."""

import math
from typing import Any

import torch
from torch import Tensor

from ._arguments import expect, per_axis
from ._fake import fake, indices, unknown_length


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """Each point's cell id, as `torch_cluster.grid_cluster` gives it.

    A point outside `[start, end]`, or a grid whose ids overflow int64, is an error.

    >>> pos = torch.tensor([[0.0, 0], [0.5, 0], [2, 1]])
    >>> ns.grid_cluster(pos, size=torch.tensor([1.0, 1]))
    tensor([0, 0, 5])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, pos=pos, size=size, start=start, end=end)
    return torch.ops.nagsample.grid_cluster(pos, size, start, end)


def voxel_grid(
    pos: Tensor,
    size: Tensor | float | int | list[float] | list[int],
    batch: Tensor | None = None,
    start: Tensor | float | int | list[float] | list[int] | None = None,
    end: Tensor | float | int | list[float] | list[int] | None = None,
) -> Tensor:
    """Each point's cell id, as PyG's `voxel_grid` gives it. Batch items share no cell.

    >>> ns.voxel_grid(torch.zeros(3, 2), size=1.0, batch=torch.tensor([0, 0, 1]))
    tensor([0, 0, 1])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, pos=pos, batch=batch)
    low = None if start is None else per_axis(start, "start")
    high = None if end is None else per_axis(end, "end")
    return torch.ops.nagsample.voxel_grid(pos, per_axis(size, "size"), batch, low, high)


def voxelize(
    pos: Tensor,
    size: Tensor | float | int | list[float] | list[int],
    batch: Tensor | None = None,
    rounding: str = "nearest",
) -> tuple[Tensor, Tensor]:
    """`(inverse, coords)`: each point's voxel, and each voxel's int64 cell.

    A cell is `pos / size`, rounded half to even ("nearest") or down ("floor"). Voxels are numbered
    without gaps by ascending (batch, z, y, x), exactly, for any extent.

    `size` is one number or one for each axis. The division is in the type of `pos`, or float32 for
    half types, and a warning says where those floats are coarser than a voxel.

    >>> pos = torch.tensor([[0.0, 0, 0], [0.1, 0, 0], [2, 0, 0]])
    >>> voxel, cells = ns.voxelize(pos, size=1.0)
    >>> voxel.tolist(), cells.tolist()
    ([0, 0, 1], [[0, 0, 0], [2, 0, 0]])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, pos=pos, batch=batch)
        expect(str, rounding=rounding)
    return torch.ops.nagsample.voxelize(pos, per_axis(size, "size"), batch, rounding)


@fake("grid_cluster")
@fake("voxel_grid")
def _fake_ids(pos: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(pos, pos.shape[0])


@fake("voxelize")
def _fake_voxelize(pos: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return indices(pos, pos.shape[0]), indices(pos, unknown_length(), math.prod(pos.shape[1:]))
