"""Making a list of edges undirected and distinct."""

from torch import Tensor

from ..ops.graph import rank_edges


def trim_edges(edge_index: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The sorted, distinct edges `i < j`, and for each the position of one that it stands for."""
    edges, _, last = rank_edges(edge_index, count)
    return edges, last
