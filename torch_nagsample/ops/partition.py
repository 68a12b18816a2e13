"""Cutting a graph into segments of similar nodes."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_float, check_types
from ._fake import fake, indices


@check_types
def partition(
    x: Tensor,
    edge_index: Tensor,
    regularization: float | int,
    edge_weight: Tensor | None = None,
    node_weight: Tensor | None = None,
    min_size: float | int = 1,
) -> Tensor:
    """Cuts a graph into connected segments of similar nodes, such as superpoints.

    It approximately minimises the energy of cut-pursuit: the sum over the nodes of `node_weight *
    |x - its segment's mean|^2`, plus `regularization` times the weight of the edges between
    segments.

    Sums are in fixed point, with 61 - log2(nodes) bits below the largest feature, so scale features
    alike. With a `regularization` above 0, a value so large that it would round the others away is
    an error.

    Args:
        x: `[nodes, features]`, floats or integers.
        edge_index: `[2, edges]` of integers. Edges are undirected, repeats add up, and self-loops
            are ignored.
        regularization: The price of cutting an edge of weight 1. More gives larger segments.
        edge_weight: `[edges]`, by default 1.
        node_weight: `[nodes]`, by default 1.
        min_size: A segment whose nodes weigh less is merged into a neighbour, if it has one.

    Returns:
        `[nodes]` of int64, each node's segment. Segments are numbered in the order of their first
        nodes.

    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> ns.partition(torch.tensor([[0.0], [0.1], [5.0], [5.1]]), path, regularization=1).tolist()
    [0, 0, 1, 1]
    """
    return torch.ops.nagsample.partition(
        x, edge_index, as_float(regularization), edge_weight, node_weight, as_float(min_size)
    )


@fake("partition")
def _fake_partition(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(x, x.shape[0])
