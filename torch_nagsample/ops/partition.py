"""Cutting a graph into segments of like nodes."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_real, expect
from ._fake import fake, indices


def partition(
    x: Tensor,
    edge_index: Tensor,
    regularization: float | int,
    edge_weight: Tensor | None = None,
    node_weight: Tensor | None = None,
    min_size: float | int = 1,
) -> Tensor:
    """Each node's segment, numbered by lowest member. It seeks the least of cut-pursuit's energy.

    That is the sum of `node_weight * |x - its segment's mean|^2`, plus `regularization` times the
    weight of the cut edges. Edges are undirected, repeats add up, and self-loops count for nothing.
    Every segment is connected, and one that weighs less than `min_size` has no neighbour.

    Sums are in fixed point, with 61 - log2(nodes) bits below the largest feature, so scale features
    alike and remove wild values.

    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> ns.partition(torch.tensor([[0.0], [0.1], [5.0], [5.1]]), path, regularization=1).tolist()
    [0, 0, 1, 1]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, x=x, edge_index=edge_index, edge_weight=edge_weight, node_weight=node_weight)
        expect(float, regularization=regularization, min_size=min_size)
    return torch.ops.nagsample.partition(
        x, edge_index, as_real(regularization), edge_weight, node_weight, as_real(min_size)
    )


@fake("partition")
def _fake_partition(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(x, x.shape[0])
