"""The operators of preprocessing: shapes of point sets, planes, and where segments meet."""

from typing import Any

import torch
from torch import Tensor

from ._fake import fake, indices

SCALARS = (
    "linearity",
    "planarity",
    "scattering",
    "verticality",
    "curvature",
    "length",
    "surface",
    "volume",
)


def describe_shapes(
    pos: Tensor,
    members: Tensor,
    pointers: Tensor | None = None,
    adds_self: bool = False,
    k_min: int = 5,
    k_step: int = -1,
    k_min_search: int = 0,
) -> dict[str, Tensor]:
    """`SCALARS` as `[sets, 1]`, and `normal`. A set is a row of `members`, or a segment of it.

    >>> sheet = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
    >>> ns.ops.shapes.describe_shapes(sheet, torch.arange(4)[None], k_min=1)["normal"].abs()
    tensor([[0., 0., 1.]])
    """
    scalars, normals = torch.ops.nagsample._describe_shapes(
        pos.detach(), members, pointers, adds_self, k_min, k_step, k_min_search
    )
    return dict(zip(SCALARS, scalars[:, :, None]), normal=normals)


def log(values: Tensor) -> Tensor:
    """In float64, with the same bits on every device.

    >>> ns.ops.shapes.log(torch.tensor([1.0])).tolist()
    [0.0]
    """
    return torch.ops.nagsample._log_or_power(values.double(), 0.0)


def power(values: Tensor, exponent: float) -> Tensor:
    """The same for positive values, and an exponent that is not 0.

    >>> ns.ops.shapes.power(torch.tensor([8.0]), 1 / 3).float()
    tensor([2.])
    """
    return torch.ops.nagsample._log_or_power(values.double(), exponent)


def count_on_planes(axes: Tensor, planes: Tensor, tolerance: float) -> Tensor:
    """For each row (a, b, c), how many of the `[3, points]` have z near a x + b y + c.

    >>> ns.ops.shapes.count_on_planes(torch.eye(3), torch.tensor([[0.0, 0, 0]]), 0.01)
    tensor([2])
    """
    return torch.ops.nagsample._count_on_planes(axes, planes, tolerance)


def segment_anchors(
    axes: Tensor, pointers: Tensor, edge_index: Tensor, means: Tensor, cycles: int
) -> Tensor:
    """`[2, edges]`: a point of each end that is near the other, among the grouped `[3, points]`.

    >>> pos = torch.tensor([[0.0, 0, 0], [1, 0, 0], [5, 0, 0]])
    >>> pointers, edge = torch.tensor([0, 2, 3]), torch.tensor([[0], [1]])
    >>> ns.ops.shapes.segment_anchors(pos.T, pointers, edge, pos[[0, 2]], 3).tolist()
    [[1], [2]]
    """
    return torch.ops.nagsample._segment_anchors(axes, pointers, edge_index, means, cycles)


def subedge_offsets(
    axes: Tensor, pointers: Tensor, edge_index: Tensor, anchors: Tensor, **rules: Any
) -> Tensor:
    """`[edges, 7]`: the mean, deviation and length of the offsets between the ends' facing parts.

    >>> axes, pointers, edge = torch.eye(3), torch.tensor([0, 1, 3]), torch.tensor([[0], [1]])
    >>> rules = {"se_ratio": 0.3, "se_min": 1, "margin": 0.2, "halfspace_filter": True}
    >>> rules |= {"bbox_filter": True, "target_pc_flip": True, "source_pc_sort": False}
    >>> ns.ops.shapes.subedge_offsets(axes, pointers, edge, edge, **rules).shape
    torch.Size([1, 7])
    """
    return torch.ops.nagsample._subedge_offsets(axes, pointers, edge_index, anchors, **rules)


@fake("_describe_shapes")
def _fake_describe_shapes(
    pos: Tensor, members: Tensor, pointers: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor]:
    sets = members.shape[0] if pointers is None else pointers.shape[0] - 1
    scalars = pos.new_empty((len(SCALARS), sets), dtype=torch.float32)
    return scalars, scalars.new_empty(sets, 3)


@fake("_log_or_power")
def _fake_log_or_power(values: Tensor, exponent: float) -> Tensor:
    return values.new_empty(values.shape)


@fake("_count_on_planes")
def _fake_count_on_planes(axes: Tensor, planes: Tensor, tolerance: float) -> Tensor:
    return indices(axes, planes.shape[0])


@fake("_segment_anchors")
def _fake_segment_anchors(axes: Tensor, pointers: Tensor, edge_index: Tensor, *_: Any) -> Tensor:
    return indices(axes, *edge_index.shape)


@fake("_subedge_offsets")
def _fake_subedge_offsets(axes: Tensor, pointers: Tensor, edge_index: Tensor, *_: Any) -> Tensor:
    return axes.new_empty(edge_index.shape[1], 7)
