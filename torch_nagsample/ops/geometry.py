"""Features of points, edges and segments, and the ground under a scan."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._arguments import as_float, check_types, per_axis
from ._fake import fake, indices, unknown_length

ROTATE, SCALE, FLIP = range(3)
_MOST_MOVES = 4

LOGS = ("log_length", "log_surface", "log_volume", "log_size")
# In the order of ns_edge_feature: each feature's columns, and what it is computed from.
FEATURES: dict[str, tuple[int, tuple[str, ...]]] = {
    "mean_off": (3, ("edge_attr",)),
    "std_off": (3, ("edge_attr",)),
    "mean_dist": (1, ("edge_attr",)),
    "angle_source": (1, ("edge_attr", "normal")),
    "angle_target": (1, ("edge_attr", "normal")),
    "normal_angle": (1, ("normal",)),
    **{key: (1, (key,)) for key in LOGS},
    "centroid_dir": (3, ("pos",)),
    "centroid_dist": (1, ("pos",)),
}
_CODES = {key: code for code, key in enumerate(FEATURES)}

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


class Move(NamedTuple):
    """One linear map: `ROTATE`, `SCALE` or `FLIP`, with the numbers that `ns_move` describes."""

    kind: int
    numbers: Sequence[float]


def move_vectors(
    positions: list[Tensor], directions: list[Tensor], offsets: list[Tensor], moves: Sequence[Move]
) -> list[Tensor]:
    """Rotates, scales and flips tensors of vectors, with several moves in one pass.

    Args:
        positions: Tensors of `[n, 3]` finite floats.
        directions: Tensors of `[n, 3]` floats, such as normals.
        offsets: Tensors of `[edges, 7]` floats, as from `subedge_offsets`.
        moves: The maps to apply, in order.

    Returns:
        The moved positions, directions and offsets, in one list.

    >>> from torch_nagsample.ops.geometry import FLIP, Move, move_vectors
    >>> move_vectors([torch.ones(1, 3)], [], [], [Move(FLIP, [-1, 1, 1])])
    [tensor([[-1.,  1.,  1.]])]
    """
    moved = positions + directions + offsets
    a, b = len(positions), len(positions) + len(directions)
    for first in range(0, len(moves), _MOST_MOVES):
        run = moves[first : first + _MOST_MOVES]
        numbers = [float(x) for move in run for x in [*move.numbers, *[0] * 9][:9]]
        moved = torch.ops.nagsample._move_vectors(
            moved[:a], moved[a:b], moved[b:], [move.kind for move in run], numbers
        )
    return moved


@fake("_move_vectors")
def _fake_move_vectors(
    positions: list[Tensor], directions: list[Tensor], offsets: list[Tensor], *_: Any
) -> list[Tensor]:
    return [rows.new_empty(rows.shape) for rows in positions + directions + offsets]


def column_bounds(pos: Tensor) -> Tensor:
    """Finds the least and the greatest value of each column.

    Args:
        pos: `[n, columns]` of finite floats, with at least one row.

    Returns:
        `[2, columns]`: the minima, and below them the maxima. Half types give float32.

    >>> ns.ops.geometry.column_bounds(torch.tensor([[1.0, 5], [2, 3]])).tolist()
    [[1.0, 3.0], [2.0, 5.0]]
    """
    return torch.ops.nagsample._column_bounds(pos)


@fake("_column_bounds")
def _fake_column_bounds(pos: Tensor) -> Tensor:
    is_float32 = pos.is_floating_point() and pos.element_size() <= 4
    return pos.new_empty((2, pos.shape[1]), dtype=torch.float32 if is_float32 else torch.float64)


def map_affine(
    rows: Tensor, linear: list[float], shift: list[float], low: float, high: float
) -> Tensor:
    """Computes `(rows @ linear.T + shift).clamp(low, high)` in float64, in one pass.

    Args:
        rows: `[n, 3]` of floats.
        linear: The nine numbers of a 3 x 3 matrix, row by row.
        shift: Three numbers.
        low, high: The bounds of the result. They may be infinite.

    Returns:
        A tensor like `rows`.

    >>> double = [2.0, 0, 0, 0, 2, 0, 0, 0, 2]
    >>> ns.ops.geometry.map_affine(torch.tensor([[1.0, 2, 3]]), double, [1.0, 0, 0], 0.0, 5.0)
    tensor([[3., 4., 5.]])
    """
    return torch.ops.nagsample._map_affine(rows, linear, shift, low, high)


def exact_positions(pos: Tensor, grids: Tensor, batch: Tensor | None) -> Tensor:
    """Adds an offset to positions, and gives each coordinate the nearest value of a grid, if it
    differs from that by no more than float32 rounds.

    Args:
        pos: `[n, 3]` of float32.
        grids: `[items, 9]` of float64: the three offsets, the grid's three steps, and its origin.
        batch: `[n]` of integers, each row's item, or None if there is one item.

    Returns:
        `[n, 3]` of float64.

    >>> grid = torch.tensor([[100.0] * 3 + [0.25] * 3 + [0] * 3]).double()
    >>> ns.ops.geometry.exact_positions(torch.tensor([[1.0000001, 1.125, 0]]), grid, None).tolist()
    [[101.0, 101.125, 100.0]]
    """
    return torch.ops.nagsample._exact_positions(pos, grids, batch)


@fake("_exact_positions")
def _fake_exact_positions(pos: Tensor, *_: Any) -> Tensor:
    return pos.new_empty(pos.shape, dtype=torch.float64)


def turn_hue(colors: Tensor, turn: float) -> Tensor:
    """Turns the hue of colours, and keeps their saturation and value.

    Args:
        colors: `[n, 3]` of floats: red, green and blue, in any unit.
        turn: The angle, in full circles.

    Returns:
        A tensor like `colors`.

    >>> ns.ops.geometry.turn_hue(torch.tensor([[255.0, 0, 0]]), 0.5).tolist()
    [[0.0, 255.0, 255.0]]
    """
    return torch.ops.nagsample._turn_hue(colors, turn)


@check_types
def displace(
    pos: Tensor,
    field: Tensor,
    origin: Tensor | float | int | list[float] | list[int],
    step: Tensor | float | int | list[float] | list[int],
) -> Tensor:
    """Moves points by a field of vectors on a lattice, as an elastic distortion does.

    Each point moves by the trilinear blend of the eight nodes around it, which is computed in
    float64. A point outside the lattice stays where it is. There is no gradient.

    Args:
        pos: `[points, 3]` of floats.
        field: `[X, Y, Z, 3]`, the vector at each node. Each axis has at least two nodes.
        origin: The position of the node `[0, 0, 0]`: one number, or one for each axis.
        step: The distance between nodes: one number, or one for each axis.

    Returns:
        A tensor like `pos`.

    >>> field = torch.zeros(2, 2, 2, 3)
    >>> field[1, :, :, 2] = 4  # The nodes at x = 1 push upwards.
    >>> ns.displace(torch.tensor([[0.25, 0, 0], [9, 0, 0]]), field, origin=0, step=1).tolist()
    [[0.25, 0.0, 1.0], [9.0, 0.0, 0.0]]
    """
    corner, steps = per_axis(origin, "origin"), per_axis(step, "step")
    return torch.ops.nagsample.displace(pos, field, corner, steps)


@fake("_map_affine")
@fake("_turn_hue")
@fake("displace")
def _fake_mapped_rows(rows: Tensor, *_: Any, **__: Any) -> Tensor:
    return rows.new_empty(rows.shape)


class Nodes(NamedTuple):
    """The nodes at one end of the edges: their count, and the attributes that `FEATURES` needs."""

    size: int
    inputs: Mapping[str, Tensor]


def edge_features(
    edge_index: Tensor,
    edge_attr: Tensor | None,
    ends: tuple[Nodes, Nodes],
    keys: Sequence[str],
    kind: str,
    idx: Tensor | None = None,
    padding: int = 0,
    trusted: bool = False,
) -> Tensor:
    """Computes features of edges from their offsets and from the nodes at their ends.

    Args:
        edge_index: `[2, edges]` of integers.
        edge_attr: `[edges, 7]`, as from `subedge_offsets`, or None if no feature needs it.
        ends: The source nodes and the target nodes.
        keys: The features, from `FEATURES`, in the order of their columns.
        kind: `"upward"` for edges to a parent. With `"mirrored"`, the edges are followed by their
            reverses. `"legacy"` is the same, but does not swap the two angles of a reverse.
        idx: `[m]` of integers, which of those rows to compute. By default it is all.
        padding: How many rows of zeros to append.
        trusted: Whether the indices came from an operator, so that a GPU need not wait for their
            check.

    Returns:
        `[rows + padding, columns]` of float32.

    >>> from torch_nagsample.ops.geometry import Nodes, edge_features
    >>> ends = (Nodes(2, {"pos": torch.tensor([[0.0, 0, 0], [4, 0, 0]])}),) * 2
    >>> edge_features(torch.tensor([[0], [1]]), None, ends, ["centroid_dist"], "mirrored").tolist()
    [[2.0], [2.0]]
    """
    absent = edge_index  # Any tensor can stand in for one that no feature reads.
    sources, targets = (
        [nodes.inputs.get(key, absent) for key in ("pos", "normal", *LOGS)] for nodes in ends
    )
    return torch.ops.nagsample._edge_features(
        edge_index,
        absent if edge_attr is None else edge_attr,
        sources,
        targets,
        [nodes.size for nodes in ends],
        [_CODES[key] for key in keys],
        kind,
        idx,
        padding,
        trusted,
    )


@fake("_edge_features")
def _fake_edge_features(edge_index: Tensor, *rest: Any) -> Tensor:
    features, kind, idx, padding, _ = rest[4:]
    rows = edge_index.shape[1] * (1 if kind == "upward" else 2) if idx is None else idx.shape[0]
    width = sum(FEATURES[key][0] for key, code in _CODES.items() if code in features)
    return edge_index.new_empty((rows + padding, width), dtype=torch.float32)


def stretch_colors(colors: Tensor, blend: float) -> Tensor:
    """Raises the contrast of colours, by blending each channel with a copy that fills [0, 1].

    Args:
        colors: `[n, 3]` of floats.
        blend: The share of the stretched copy, from 0 to 1.

    Returns:
        A tensor like `colors`.

    >>> ns.ops.geometry.stretch_colors(torch.tensor([[0.25] * 3, [0.5] * 3]), 1.0)[:, 0]
    tensor([0., 1.])
    """
    return torch.ops.nagsample._stretch_colors(colors, blend)


@fake("_stretch_colors")
def _fake_stretch_colors(colors: Tensor, blend: float) -> Tensor:
    return colors.new_empty(colors.shape)


def join_columns(parts: list[Tensor]) -> Tensor:
    """Puts tensors side by side. It is faster than `torch.cat` for narrow ones, but has no
    gradient.

    Args:
        parts: float32 tensors of the shape `[n]` or `[n, ...]`.

    Returns:
        `[n, columns]` of float32.

    >>> ns.ops.geometry.join_columns([torch.zeros(1), torch.ones(1, 2)])
    tensor([[0., 1., 1.]])
    """
    return torch.ops.nagsample._join_columns(parts)


@fake("_join_columns")
def _fake_join_columns(parts: list[Tensor]) -> Tensor:
    return parts[0].new_empty(len(parts[0]), sum(math.prod(part.shape[1:]) for part in parts))


def describe_shapes(
    pos: Tensor,
    members: Tensor,
    pointers: Tensor | None = None,
    adds_self: bool = False,
    k_min: int = 5,
    k_step: int = -1,
    k_min_search: int = 0,
) -> dict[str, Tensor]:
    """Computes shape features of sets of points, from their principal axes.

    Args:
        pos: `[points, 3]`.
        members: `[sets, k]` of integers, the points of each set. Negative entries are left out.
        pointers: `[sets + 1]` of integers. With them, `members` is 1-D and in CSR form.
        adds_self: Whether set `i` starts with point `i`.
        k_min: A set with fewer points gets zeros.
        k_step: If positive, each set is cut to the size whose eigenvalues have the least entropy,
            trying sizes in steps of this.
        k_min_search: The smallest size that is tried.

    Returns:
        A dict of float32, with `[sets, 1]` for each name in `SCALARS` and `[sets, 3]` for `normal`.

    >>> sheet = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
    >>> ns.ops.geometry.describe_shapes(sheet, torch.arange(4)[None], k_min=1)["normal"].abs()
    tensor([[0., 0., 1.]])
    """
    scalars, normals = torch.ops.nagsample._describe_shapes(
        pos.detach(), members, pointers, adds_self, k_min, k_step, k_min_search
    )
    return dict(zip(SCALARS, scalars[:, :, None]), normal=normals)


@fake("_describe_shapes")
def _fake_describe_shapes(
    pos: Tensor, members: Tensor, pointers: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor]:
    sets = members.shape[0] if pointers is None else pointers.shape[0] - 1
    scalars = pos.new_empty((len(SCALARS), sets), dtype=torch.float32)
    return scalars, scalars.new_empty(sets, 3)


def log(values: Tensor) -> Tensor:
    """Takes natural logarithms, with the same bits on every device.

    Args:
        values: `[n, ...]`, positive.

    Returns:
        float64 of the same shape.

    >>> ns.ops.geometry.log(torch.tensor([1.0])).tolist()
    [0.0]
    """
    return torch.ops.nagsample._log_or_power(values.double(), 0.0)


def power(values: Tensor, exponent: float) -> Tensor:
    """Raises values to a power, with the same bits on every device.

    Args:
        values: `[n, ...]`, positive.
        exponent: Any number but 0.

    Returns:
        float64 of the same shape.

    >>> ns.ops.geometry.power(torch.tensor([8.0]), 1 / 3).float()
    tensor([2.])
    """
    return torch.ops.nagsample._log_or_power(values.double(), exponent)


@fake("_log_or_power")
def _fake_log_or_power(values: Tensor, exponent: float) -> Tensor:
    return values.new_empty(values.shape)


def count_on_planes(axes: Tensor, planes: Tensor, tolerance: float) -> Tensor:
    """Counts the points that lie on each of some planes.

    Args:
        axes: `[3, points]` of float32.
        planes: `[planes, 3]` of float32, with a, b and c of z = a x + b y + c.
        tolerance: How far from the plane a point's z may be.

    Returns:
        `[planes]` of int64.

    >>> ns.ops.geometry.count_on_planes(torch.eye(3), torch.tensor([[0.0, 0, 0]]), 0.01)
    tensor([2])
    """
    return torch.ops.nagsample._count_on_planes(axes, planes, tolerance)


@fake("_count_on_planes")
def _fake_count_on_planes(axes: Tensor, planes: Tensor, tolerance: float) -> Tensor:
    return indices(axes, planes.shape[0])


def segment_anchors(
    axes: Tensor, pointers: Tensor, edge_index: Tensor, means: Tensor, cycles: int
) -> Tensor:
    """Finds where pairs of segments come close: a point of each that is near the other.

    Args:
        axes: `[3, points]` of float32, the points sorted by segment.
        pointers: `[segments + 1]` of integers, where each segment starts.
        edge_index: `[2, edges]` of integers, pairs of segments that have points.
        means: `[segments, 3]` of float32, where each search starts.
        cycles: How often it goes to the nearest point of the target and back.

    Returns:
        `[2, edges]` of int64, columns of `axes`.

    >>> pos = torch.tensor([[0.0, 0, 0], [1, 0, 0], [5, 0, 0]])
    >>> pointers, edge = torch.tensor([0, 2, 3]), torch.tensor([[0], [1]])
    >>> ns.ops.geometry.segment_anchors(pos.T, pointers, edge, pos[[0, 2]], 3).tolist()
    [[1], [2]]
    """
    return torch.ops.nagsample._segment_anchors(axes, pointers, edge_index, means, cycles)


@fake("_segment_anchors")
def _fake_segment_anchors(axes: Tensor, pointers: Tensor, edge_index: Tensor, *_: Any) -> Tensor:
    return indices(axes, *edge_index.shape)


def subedge_offsets(
    axes: Tensor, pointers: Tensor, edge_index: Tensor, anchors: Tensor, **rules: Any
) -> Tensor:
    """Pairs up the facing points of neighbouring segments, and summarises their offsets.

    Args:
        axes, pointers, edge_index: As for `segment_anchors`.
        anchors: `[2, edges]`, what `segment_anchors` gave.
        rules: The options of `RadiusHorizontalGraph` that choose the points, all shown below.

    Returns:
        `[edges, 7]` of float32: the mean offset, the offsets' deviation, and the square root of
        their mean length.

    >>> axes, pointers, edge = torch.eye(3), torch.tensor([0, 1, 3]), torch.tensor([[0], [1]])
    >>> rules = {"se_ratio": 0.3, "se_min": 1, "margin": 0.2, "halfspace_filter": True}
    >>> rules |= {"bbox_filter": True, "target_pc_flip": True, "source_pc_sort": False}
    >>> ns.ops.geometry.subedge_offsets(axes, pointers, edge, edge, **rules).shape
    torch.Size([1, 7])
    """
    return torch.ops.nagsample._subedge_offsets(axes, pointers, edge_index, anchors, **rules)


@fake("_subedge_offsets")
def _fake_subedge_offsets(axes: Tensor, pointers: Tensor, edge_index: Tensor, *_: Any) -> Tensor:
    return axes.new_empty(edge_index.shape[1], 7)


@check_types
def terrain(
    pos: Tensor,
    slope: float | int = 0.15,
    wall_height: float | int = 2.5,
    max_width: float | int = 150.0,
) -> tuple[Tensor, Tensor]:
    """Finds the bare ground under a scan, without its buildings, vegetation and low outliers.

    Only the lowest point of each square metre counts, and the order of the points does not. The
    raster reaches two cells beyond the points' bounding box, and may have 2^26 cells.
    `GroundElevation` takes any extent.

    Args:
        pos: `[points, 3]`, in metres and with z up.
        slope: A bump is not ground if it rises by more than this times its radius, beyond what the
            hillside around it explains.
        wall_height: A roof stands on steps of at least this height, and is not ground.
        max_width: The most that a roof measures across, diagonals included.

    Returns:
        `(heights, corner)`. `heights` is `[rows, columns]` of float64, and `corner` is `[2]` of
        int64: `heights[i, j]` is the ground at `corner + (j + 0.5, i + 0.5)`. Cells more than 16 m
        from any point may hold NaN.

    >>> xy = torch.cartesian_prod(torch.arange(40.0), torch.arange(40.0))
    >>> on_roof = ((xy - 20).abs() < 10).all(1, keepdim=True)
    >>> heights, corner = ns.terrain(torch.cat([xy, 100 + 6 * on_roof], 1))
    >>> heights.shape, corner.tolist(), heights[22, 22].item()
    (torch.Size([44, 44]), [-2, -2], 100.0)
    """
    return torch.ops.nagsample.terrain(
        pos.detach(), as_float(slope), as_float(wall_height), as_float(max_width)
    )


@fake("terrain")
def _fake_terrain(pos: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return pos.new_empty((unknown_length(), unknown_length()), dtype=torch.float64), indices(pos, 2)
