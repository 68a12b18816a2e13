"""The operators under geometric augmentation, edge features and colours."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._fake import fake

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


class Move(NamedTuple):
    """As ns_move in csrc/nagsample.h."""

    kind: int
    numbers: Sequence[float]


def move_vectors(
    positions: list[Tensor], directions: list[Tensor], offsets: list[Tensor], moves: Sequence[Move]
) -> list[Tensor]:
    """All the tensors, in that order, after the moves. Several moves take one pass.

    >>> from torch_nagsample.ops.geometry import FLIP, Move, move_vectors
    >>> move_vectors([torch.ones(1, 3)], [], [], [Move(FLIP, [-1, 1, 1])])
    [tensor([[-1.,  1.,  1.]])]
    """
    moved, a, b = positions + directions + offsets, len(positions), len(positions + directions)
    for first in range(0, len(moves), _MOST_MOVES):
        run = moves[first : first + _MOST_MOVES]
        numbers = [float(x) for move in run for x in [*move.numbers, *[0] * 9][:9]]
        moved = torch.ops.nagsample._move_vectors(
            moved[:a], moved[a:b], moved[b:], [move.kind for move in run], numbers
        )
    return moved


class Nodes(NamedTuple):
    """One end of the edges: how many nodes there are, and what `FEATURES` needs of them."""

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
    """float32 columns for `keys`, then `padding` rows of zeros. Unless `kind` is "upward", the
    edges are followed by their reverses, and `idx` picks among both.

    >>> from torch_nagsample.ops.geometry import Nodes, edge_features
    >>> ends = (Nodes(2, {"pos": torch.tensor([[0.0, 0, 0], [4, 0, 0]])}),) * 2
    >>> edge_features(torch.tensor([[0], [1]]), None, ends, ["centroid_dist"], "mirrored").tolist()
    [[2.0], [2.0]]
    """
    absent = edge_index  # What no feature needs is not read.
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


def stretch_colors(colors: Tensor, blend: float) -> Tensor:
    """Blends each of three channels with itself, stretched to fill [0, 1].

    >>> ns.ops.geometry.stretch_colors(torch.tensor([[0.25] * 3, [0.5] * 3]), 1.0)[:, 0]
    tensor([0., 1.])
    """
    return torch.ops.nagsample._stretch_colors(colors, blend)


def join_columns(parts: list[Tensor]) -> Tensor:
    """The rows of float32 tensors side by side, with no gradient.

    >>> ns.ops.geometry.join_columns([torch.zeros(1), torch.ones(1, 2)])
    tensor([[0., 1., 1.]])
    """
    return torch.ops.nagsample._join_columns(parts)


@fake("_join_columns")
def _fake_join_columns(parts: list[Tensor]) -> Tensor:
    return parts[0].new_empty(len(parts[0]), sum(math.prod(part.shape[1:]) for part in parts))


@fake("_move_vectors")
def _fake_move_vectors(
    positions: list[Tensor], directions: list[Tensor], offsets: list[Tensor], *_: Any
) -> list[Tensor]:
    return [rows.new_empty(rows.shape) for rows in positions + directions + offsets]


@fake("_edge_features")
def _fake_edge_features(edge_index: Tensor, *rest: Any) -> Tensor:
    features, kind, idx, padding, _ = rest[4:]
    rows = edge_index.shape[1] * (1 if kind == "upward" else 2) if idx is None else idx.shape[0]
    width = sum(FEATURES[key][0] for key, code in _CODES.items() if code in features)
    return edge_index.new_empty((rows + padding, width), dtype=torch.float32)


@fake("_stretch_colors")
def _fake_stretch_colors(colors: Tensor, blend: float) -> Tensor:
    return colors.new_empty(colors.shape)
