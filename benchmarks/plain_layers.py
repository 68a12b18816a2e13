"""The fused operators in stock PyTorch, with their own arguments.

A grouping is a pair here: each row's group, and the count of groups.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, linear

Groups = tuple[Tensor, int]


class Edges(NamedTuple):
    index: Tensor
    pointers: Tensor  # A network reads the degrees from these.


def group_by(index: Tensor, count: int) -> Groups:
    return index, count


def sort_edges(edge_index: Tensor, nodes: int) -> Edges:
    ends = edge_index[0] + 1
    degrees = ends.new_zeros(nodes + 1).index_add(0, ends, torch.ones_like(ends))
    return Edges(edge_index, degrees.cumsum(0))


def gather_rows(tables: list[Tensor], index: Tensor) -> list[Tensor]:
    return [table.index_select(0, index) for table in tables]


def aggregate(x: Tensor, index: Tensor, how: str, count: int) -> Tensor:
    zeros = x.new_zeros(count, *x.shape[1:])
    if how == "sum":
        return zeros.index_add(0, index, x)
    return zeros.scatter_reduce(0, index[:, None].expand_as(x), x, f"a{how}", include_self=False)


def scores_and_values(
    q: Tensor, k: Tensor, v: Tensor, edges: Edges, scale: Tensor, edge_attr: Tensor, *encoders: Any
) -> tuple[Tensor, Tensor]:
    i, j = edges.index
    rows = (q * scale[:, None, None]).index_select(0, i), k.index_select(0, j), v.index_select(0, j)
    queries, keys, values = (
        row + linear(edge_attr, *encoder).view_as(row) for row, encoder in zip(rows, encoders)
    )
    return (queries * keys).sum(2), values


def graph_attention(q: Tensor, k: Tensor, v: Tensor, edges: Edges, *others: Any) -> Tensor:
    (scores, values), i = scores_and_values(q, k, v, edges, *others), edges.index[0]
    shares = (scores - aggregate(scores.detach(), i, "max", len(q)).index_select(0, i)).exp()
    shares = shares / aggregate(shares, i, "sum", len(q)).index_select(0, i)
    return aggregate(shares[..., None] * values, i, "sum", len(q))


def graph_norm(
    x: Tensor, items: Groups, weight: Tensor, bias: Tensor, mean_scale: Tensor, eps: float
) -> Tensor:
    batch, count = items
    sizes = aggregate(x.new_ones(len(x), 1), batch, "sum", count)
    centred = x - (mean_scale * aggregate(x, batch, "sum", count) / sizes).index_select(0, batch)
    gain = weight * (aggregate(centred * centred, batch, "sum", count) / sizes + eps).rsqrt()
    return centred * gain.index_select(0, batch) + bias


def graph_mlp(
    x: Tensor,
    items: Groups,
    layers: list[Any],
    slope: float,
    pool_index: Tensor | None,
    count: int,
    eps: float,
    normalize: Callable[..., Tensor] = graph_norm,
) -> Tensor:
    for matrix, *norm in layers:
        x = leaky_relu(normalize(linear(x, matrix), items, *norm, eps), slope)
    return x if pool_index is None else aggregate(x, pool_index, "max", count)


def unit_sphere(
    pos: Tensor, index: Tensor | None, weight: Tensor | None, count: int = 1
) -> tuple[Tensor, Tensor]:
    def reduce(rows: Tensor, how: str) -> Tensor:
        if index is None:
            return {"sum": rows.sum, "min": rows.amin, "max": rows.amax}[how](0, keepdim=True)
        return aggregate(rows, index, how, count)

    weight = pos.new_ones(len(pos), 1) if weight is None else weight[:, None].to(pos.dtype)
    diameters = (reduce(pos, "max") - reduce(pos, "min")).amax(1, keepdim=True)
    spheres = [reduce(pos * weight, "sum") / reduce(weight, "sum"), diameters + 0.01]
    centres, sizes = spheres if index is None else gather_rows(spheres, index)
    return (pos - centres) / sizes, diameters
