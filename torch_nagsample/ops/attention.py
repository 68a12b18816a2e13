"""Attention over the edges of a graph."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._arguments import as_float, check_types
from ._fake import fake, indices


class SortedEdges(NamedTuple):
    """A graph's edges as `sort_edges` gives them to `graph_attention`, in int64 tensors.

    Attributes:
        pointers: `[nodes + 1]`. The edges from node `i` are at `pointers[i]:pointers[i + 1]` in
            `targets` and `order`, so `pointers.diff()` counts them.
        targets: `[edges]`, each edge's target.
        order: `[edges]`, each edge's position in `edge_index`.
        target_pointers: `[nodes + 1]`, which cuts `incoming` by target.
        incoming: `[edges]`, the positions in `targets` of the edges to each node.

    >>> ns.sort_edges(torch.tensor([[2, 0, 2], [0, 1, 1]]), 3).pointers.diff()
    tensor([1, 0, 2])
    """

    pointers: Tensor
    targets: Tensor
    order: Tensor
    target_pointers: Tensor
    incoming: Tensor


@check_types
def sort_edges(edge_index: Tensor, num_nodes: int) -> SortedEdges:
    """Sorts a graph's edges once for many calls of `graph_attention`.

    Those calls then neither sort nor wait for a GPU. Edge features stay in their own order.

    Args:
        edge_index: `[2, edges]` of integers, the sources and the targets.
        num_nodes: The count of nodes.

    Returns:
        The `SortedEdges`, to pass in place of `edge_index`.

    >>> edges = ns.sort_edges(torch.tensor([[2, 0, 2], [0, 1, 1]]), 3)
    >>> edges.targets, edges.order
    (tensor([1, 0, 1]), tensor([1, 0, 2]))
    """
    pointers, targets, order, target_pointers, incoming = torch.ops.nagsample.sort_edges(
        edge_index, num_nodes
    )
    return SortedEdges(pointers, targets, order, target_pointers, incoming)


@fake("sort_edges")
def _fake_sort_edges(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, ...]:
    pointers, edges = num_nodes + 1, edge_index.shape[1]
    return tuple(indices(edge_index, n) for n in (pointers, edges, edges, pointers, edges))


def _parts(encoder: tuple[Tensor, Tensor | None] | None) -> list[Tensor | None]:
    parts: list[Tensor | None] = [None, None]
    if encoder is not None:
        parts[0], parts[1] = encoder
    return parts


@check_types
def graph_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    edge_index: Tensor | SortedEdges,
    scale: float | int | Tensor,
    edge_attr: Tensor | None = None,
    q_rpe: tuple[Tensor, Tensor | None] | None = None,
    k_rpe: tuple[Tensor, Tensor | None] | None = None,
    v_rpe: tuple[Tensor, Tensor | None] | None = None,
) -> Tensor:
    """Lets each node attend to the targets of its edges, with encodings of the edges' features.

    For an edge from `i` to `j` with the features `a`, in each head::

        score  = (scale[i] * q[i] + q_rpe(a)) . (k[j] + k_rpe(a))
        p      = softmax of score over the edges from i
        out[i] = sum of p * (v[j] + v_rpe(a))

    PyG's layers gather at `edge_index[1]`, so pass `edge_index.flip(0)` to follow them. Repeated
    edges and loops count. Nothing is saved for the backward pass but the inputs, the result and two
    numbers for each node and head. All floats but `scale` get first derivatives.

    Args:
        q, k: `[nodes, heads, channels]` of floats, the queries and the keys. Slices of one linear
            layer's output need no copy.
        v: `[nodes, heads, value channels]` of floats. The work is in float64 if `v` is, and in
            float32 otherwise.
        edge_index: `[2, edges]` of integers, `i` and `j`. Where layers share a graph, pass what
            `sort_edges` made of it.
        scale: A number, or `[nodes]` of floats.
        edge_attr: `[edges, features]` of floats, in the order of the unsorted `edge_index`. Only
            the encoders read it.
        q_rpe, k_rpe, v_rpe: Each is the `(weight, bias)` of a linear layer from `features` to
            `heads * channels`, and the bias may be None. A missing encoder gives 0.

    Returns:
        A tensor like `v`, but of float32 where autocast made `v` a half type. A node without edges
        gets 0.

    >>> q = k = torch.zeros(3, 1, 2)
    >>> v = torch.tensor([1.0, 2, 4]).view(3, 1, 1)
    >>> ns.graph_attention(q, k, v, torch.tensor([[0, 0, 1], [1, 2, 0]]), 1.0).flatten()
    tensor([3., 1., 0.])
    """
    if isinstance(edge_index, Tensor):
        edges = sort_edges(edge_index, q.shape[0] if q.dim() > 0 else 0)
    else:
        edges = edge_index
    scales: Tensor | None = None
    number = 1.0
    if isinstance(scale, Tensor):
        scales = scale.expand(q.shape[:1]) if scale.dim() == 0 else scale
    else:
        number = float(as_float(scale))
    encoders = _parts(q_rpe) + _parts(k_rpe) + _parts(v_rpe)
    return torch.ops.nagsample._graph_attention(
        q, k, v, list(edges), scales, number, edge_attr, encoders, True
    )[0]


def _working_type(v: Tensor) -> torch.dtype:
    return torch.promote_types(v.dtype, torch.float32)


@fake("_graph_attention")
def _fake_graph_attention(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    nodes, lanes = v.shape[0], (v.shape[1] + 7) // 8 * 8
    return v.new_empty(v.shape), v.new_empty((nodes, 2 * lanes), dtype=_working_type(v))


@fake("_graph_attention_backward")
def _fake_graph_attention_backward(
    gradient: Tensor, out: Tensor, softmax: Tensor, wants_edge_attr: bool, *inputs: Any
) -> list[Tensor]:
    q, k, v, *_, edge_attr, encoders, _ = inputs
    floats = [q, k, v, *encoders, edge_attr if wants_edge_attr else None]
    return [x.new_empty(x.shape, dtype=_working_type(v)) for x in floats if x is not None]
