"""From a graph of points to a hierarchy of superpoints."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..data._hierarchy import level_above
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.group import aggregate
from ..ops.partition import partition
from ..ops.select import gather_rows
from . import _check
from ._clouds import mean_of_all, needed, positions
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


def _means(values: Tensor, sizes: Tensor, parents: Tensor, totals: Tensor) -> Tensor:
    rows = values.detach().reshape(len(values), -1).double() * sizes[:, None]
    means = aggregate(rows, parents, "sum", len(totals)) / totals[:, None]
    return means.to(values.dtype if values.is_floating_point() else torch.float32)


class SuperpointPartition(Transform):
    """Adds a level of segments for each `regularization`, until one has a single node.

    It takes the arguments of Superpoint Transformer's `CutPursuitPartition`, and minimises the same
    energy over `pos`, `x` and the edges, but by `partition`. `cutoff` is a segment's least count of
    points. `parallel`, `iterations` and `verbose` change nothing.

    >>> graph = T.AdjacencyGraph(k=5)(T.KNN(k=5, r_max=10)(ns.example_scene(1000)))
    >>> graph.x = graph.rgb / 255
    >>> T.SuperpointPartition([0.01, 0.1], spatial_weight=0.1)(graph).num_levels
    3
    """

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
        self.regularization = _check.each(_check.number, "regularization", regularization, 0)
        self.spatial_weight = _check.each(_check.number, "spatial_weight", spatial_weight, 0)
        self.cutoff = _check.each(_check.number, "cutoff", cutoff, 0)
        self.k_adjacency = _check.integer("k_adjacency", k_adjacency, 0)
        self.edge_reduce = _check.choice(
            "edge_reduce", edge_reduce, ("mean", "add", "sum", "min", "max")
        )
        self._settings()

    def _settings(self) -> list[tuple[float, float, float]]:
        count = len(self.regularization) if isinstance(self.regularization, list) else 1
        names = "regularization", "spatial_weight", "cutoff"
        return list(
            zip(*(per_level(name, getattr(self, name), range(1, count + 1)) for name in names))
        )

    def _coarsen(
        self, below: Data, regularization: float, spatial_weight: float, cutoff: float
    ) -> Data:
        pos, sizes, weights = positions(below), below.node_size, _weights(below)
        x = ((pos - mean_of_all(pos)) * math.sqrt(spatial_weight)).float()
        if below.x is not None:
            x = torch.cat([x, below.x.detach().reshape(len(x), -1).float()], 1)
        parents = partition(x, below.edge_index, regularization, weights, sizes, cutoff)
        totals = aggregate(sizes, parents, "sum")
        values = {
            key: _means(below[key], sizes, parents, totals) for key in ("pos", "x") if key in below
        }
        if "semantic_pred" in below:
            values["semantic_pred"] = aggregate(below.semantic_pred, parents, "sum")
        above = level_above(below, parents, len(totals), values | {"node_size": totals})

        sources, targets = (gather_rows([parents], ends)[0] for ends in below.edge_index)
        sources, targets, weights = gather_rows(
            [sources, targets, weights], (sources != targets).nonzero()[:, 0]
        )
        above = with_edges(above, torch.stack([sources, targets]), weights).to_trimmed("sum")
        return ConnectIsolated(self.k_adjacency)._process(above)

    def _process(self, data: Data) -> NAG:
        needed(data, "edge_index")
        levels = [data.to_trimmed(self.edge_reduce)]
        levels[0].set(
            "node_size", data.edge_index.new_ones(data.num_nodes, dtype=torch.long), "node"
        )
        for settings in self._settings():
            if levels[-1].num_nodes <= 1 and self._ends_early:
                break
            levels.append(self._coarsen(levels[-1], *settings))
        return wrap_levels(levels, 0)
