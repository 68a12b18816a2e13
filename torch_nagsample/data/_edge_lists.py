"""Making a list of edges undirected and distinct, and lifting it to the level above."""

import torch
from torch import Tensor

from ..ops.graph import rank_edges
from ..ops.select import gather_rows


def trim_edges(edge_index: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The sorted, distinct edges `i < j`, and for each the position of one that it stands for."""
    edges, _, last = rank_edges(edge_index, count)
    return edges, last


def lift_edges(edge_index: Tensor, parents: Tensor, *attributes: Tensor) -> list[Tensor]:
    """The edges that join different parents, as pairs of those, and their rows of `attributes`."""
    sources, targets = (gather_rows([parents], ends)[0] for ends in edge_index)
    kept = (sources != targets).nonzero()[:, 0]
    sources, targets, *rows = gather_rows([sources, targets, *attributes], kept)
    return [torch.stack([sources, targets]), *rows]
