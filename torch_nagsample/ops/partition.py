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
    kl_start: int | None = None,
    kl_weight: float | int = 1,
    kl_smoothing: float | int = 0,
) -> Tensor:
    """Cuts a graph into connected segments of similar nodes, such as superpoints.

    It approximately minimises the energy of cut-pursuit: the sum over the nodes of `node_weight *
    |x - its segment's mean|^2`, plus `regularization` times the weight of the edges between
    segments.

    The columns from `kl_start` on are probabilities, such as a model's for each class. In place of
    their squared distance, a node costs `node_weight * kl_weight` times the Kullback-Leibler
    divergence KL(its probabilities, its segment's mean probabilities).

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
        kl_start: The first column of probabilities. By default there are none.
        kl_weight: The weight of their loss.
        kl_smoothing: The share of the uniform distribution that is mixed into them. It is at least
            1.2e-7, so that a probability of 0 has a finite cost.

    Returns:
        `[nodes]` of int64, each node's segment. Segments are numbered in the order of their first
        nodes.

    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> ns.partition(torch.tensor([[0.0], [0.1], [5.0], [5.1]]), path, regularization=1).tolist()
    [0, 0, 1, 1]
    >>> chances = torch.tensor([[1.0, 0], [0.8, 0.2], [0.6, 0.4], [0.4, 0.6]])
    >>> ns.partition(chances, path, regularization=0.2, kl_start=0).tolist()
    [0, 1, 1, 1]
    """
    return torch.ops.nagsample.partition(
        x,
        edge_index,
        as_float(regularization),
        edge_weight,
        node_weight,
        as_float(min_size),
        kl_start,
        as_float(kl_weight),
        as_float(kl_smoothing),
    )


@fake("partition")
def _fake_partition(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(x, x.shape[0])
