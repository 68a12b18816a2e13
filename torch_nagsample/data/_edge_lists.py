"""Making a list of edges undirected and distinct, and lifting it to the level above."""

import torch
from torch import Tensor

from .._selection._index import check_indices
from ..ops.group import consecutive_cluster
from ..ops.select import gather_rows


def rank_edges(edge_index: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The trimmed edges, each old one's place among them, and the last old one in each place.
    Self-loops share one more place, at the end."""
    check_indices(edge_index, count, "edge_index")
    source, target = edge_index.long()
    keys = torch.minimum(source, target).mul_(count).add_(torch.maximum(source, target))
    places, last = consecutive_cluster(keys.masked_fill_(source == target, count * count))
    if len(last) and keys[last[-1]] == count * count:
        last = last[:-1]
    ends = gather_rows([source, target], last)
    edges = ends[0].new_empty(2, len(last))
    torch.minimum(*ends, out=edges[0])
    torch.maximum(*ends, out=edges[1])
    return edges, places, last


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
