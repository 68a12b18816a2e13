"""From a graph of points to a hierarchy of superpoints."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..data._hierarchy import level_above
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.geometry import join_columns
from ..ops.graph import lift_edges
from ..ops.group import aggregate
from ..ops.partition import partition
from ..ops.select import gather_rows
from . import _check
from ._check import COUNT, Setting
from ._clouds import mean_of_item, needed, numbers_in_item, positions, rows_by_group
from ._levels import per_level
from .adjacency import ConnectIsolated, with_edges
from .base import Transform


def _weights(level: Data) -> Tensor:
    if level.edge_attr is None:
        return torch.ones(level.num_edges, device=level.device)
    if level.edge_attr.numel() != level.num_edges:
        shape = list(level.edge_attr.shape)
        raise ValueError(f"edge_attr must have one weight for each edge, but has the shape {shape}")
    return level.edge_attr.detach().flatten().clamp(min=0)


def _means(values: Tensor, sizes: Tensor | None, parents: Tensor, totals: Tensor) -> Tensor:
    """Weighted by `sizes`, which is None where each node is one point."""
    rows = values.detach().reshape(len(values), -1)
    if sizes is None and rows.dtype == torch.float32:
        return aggregate(rows, parents, "mean", len(totals))  # It sums in float64 too.
    rows = rows.double() if sizes is None else rows.double() * sizes[:, None]
    means = aggregate(rows, parents, "sum", len(totals)) / totals[:, None]
    return means.to(values.dtype if values.is_floating_point() else torch.float32)


def _partition_items(
    level: Data, x: Tensor, weights: Tensor, regularization: float, cutoff: float
) -> Tensor:
    """Each node's segment. Batch items are solved one by one, as the solver's rounding and its
    choice among ties depend on the whole of its input."""
    edges, sizes = level.edge_index, level.node_size
    if level.batch is None:
        return partition(x, edges, regularization, weights, sizes, cutoff)
    batch = level.batch.long()
    if not torch.equal(*batch[edges]):
        raise ValueError("edge_index joins nodes of different batch items")
    node_rows = rows_by_group(batch)
    edge_rows = rows_by_group(batch[edges[0]], len(node_rows))
    local_edges, parents, count = numbers_in_item(batch)[edges], torch.empty_like(batch), 0
    for nodes, own in zip(node_rows, edge_rows):
        if len(nodes):
            graph = x[nodes], local_edges[:, own]
            found = partition(*graph, regularization, weights[own], sizes[nodes], cutoff)
            parents[nodes] = found + count
            count += int(found.max()) + 1
    return parents


def _is_fully_merged(level: Data) -> bool:
    """Whether no batch item has more than one node."""
    return level.num_nodes <= (1 if level.batch is None else len(level.batch.unique()))


class SuperpointPartition(Transform):
    """Groups the points of a graph into a hierarchy of superpoints.

    It takes the arguments of Superpoint Transformer's `CutPursuitPartition`, and minimises the same
    energy with `partition`. The input needs `pos` and `edge_index`. It may have `[points, columns]`
    features in `x`, and `[edges]` weights in `edge_attr`.

    Args:
        regularization: The cost of cutting an edge; more gives larger segments. A list gives a
            level for each entry.
        spatial_weight: The weight of `pos` beside `x`, or a list by level. More gives rounder
            segments.
        cutoff: The fewest points in a segment, or a list by level.
        k_adjacency: A segment with no edge is linked to this many nearest others.
        edge_reduce: How to merge the weights of repeated edges: "mean", "sum" (or "add"), "min"
            or "max".
        parallel, iterations, verbose: Unused. Superpoint Transformer's lists pass them.

    Returns:
        A call gives a NAG whose level 0 is the input. It ends early at a level that has only one
        node, or one in each batch item.

    >>> graph = T.AdjacencyGraph(k=5)(T.KNN(k=5, r_max=10)(ns.example_scene(1000)))
    >>> graph.x = graph.rgb / 255
    >>> T.SuperpointPartition([0.01, 0.1], spatial_weight=0.1)(graph).num_levels
    3
    """

    regularization = spatial_weight = cutoff = Setting(_check.number, 0).or_list()
    k_adjacency = COUNT
    edge_reduce = Setting(_check.choice, ("mean", "add", "sum", "min", "max"))
    _ends_early = True

    def __init__(
        self,
        regularization: float | Sequence[float] = 5e-2,
        spatial_weight: float | Sequence[float] = 1,
        cutoff: float | Sequence[float] = 10,
        parallel: bool = True,
        iterations: int = 10,
        k_adjacency: int = 5,
        verbose: bool = False,
        *,
        edge_reduce: str = "mean",
    ) -> None:
        self.regularization, self.spatial_weight = regularization, spatial_weight
        self.cutoff, self.k_adjacency, self.edge_reduce = cutoff, k_adjacency, edge_reduce
        self._settings()

    def _settings(self) -> list[tuple[float, float, float]]:
        count = len(self.regularization) if isinstance(self.regularization, list) else 1
        names = "regularization", "spatial_weight", "cutoff"
        return list(
            zip(*(per_level(name, getattr(self, name), range(1, count + 1)) for name in names))
        )

    def _coarsen(
        self,
        below: Data,
        regularization: float,
        spatial_weight: float,
        cutoff: float,
        of_points: bool = False,
    ) -> Data:
        pos, sizes, weights = positions(below), below.node_size, _weights(below)
        x = ((pos - mean_of_item(pos, below.batch)) * math.sqrt(spatial_weight)).float()
        if below.x is not None:
            x = join_columns([x, below.x.detach().float()])
        parents = _partition_items(below, x, weights, regularization, cutoff)
        totals = aggregate(sizes, parents, "sum")
        shares = None if of_points else sizes
        values = {
            key: _means(below[key], shares, parents, totals) for key in ("pos", "x") if key in below
        }
        if "semantic_pred" in below:
            values["semantic_pred"] = aggregate(below.semantic_pred, parents, "sum")
        above = level_above(below, parents, len(totals), values | {"node_size": totals})

        edges, kept = lift_edges(below.edge_index, parents)
        above = with_edges(above, edges, *gather_rows([weights], kept)).to_trimmed("sum")
        return ConnectIsolated(self.k_adjacency)._process(above)

    def _process(self, data: Data) -> NAG:
        needed(data, "edge_index")
        levels = [data.to_trimmed(self.edge_reduce)]
        levels[0].set(
            "node_size", data.edge_index.new_ones(data.num_nodes, dtype=torch.long), "node"
        )
        for settings in self._settings():
            if self._ends_early and _is_fully_merged(levels[-1]):
                break
            levels.append(self._coarsen(levels[-1], *settings, of_points=len(levels) == 1))
        return wrap_levels(levels, 0)
