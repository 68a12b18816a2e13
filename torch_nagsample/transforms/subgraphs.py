"""Transforms that crop a NAG to the surroundings of random seeds."""

from typing import Any

import torch
from torch import Tensor

from .._selection import _ragged
from .._selection._index import as_index
from ..data.data import Data
from ..ops.graph import k_hop_subgraph, neighbor_sample, to_csc
from ..ops.group import consecutive_cluster
from . import _check, _steps
from ._check import FLAG, INTEGER, NUMBER, Setting
from .base import Pending, Sampler


class BaseSampleSubgraphs(Sampler):
    """The base class of crops. It draws seed nodes, and keeps the nodes around them.

    A subclass defines `neighborhood`.

    Args:
        i_level: The level of the seeds. None turns the step off.
        k: The number of distinct seeds, for a whole batch. 0 or less turns the step off.
        by_size: Whether large segments are more likely seeds.
        by_class: Whether segments that hold a rare class are more likely seeds.
        use_batch: Whether to spread the seeds evenly over a batch's items.
        disjoint: Whether each seed's crop becomes a batch item of its own.
        proportional: Whether the chances are in proportion to the weights. False gives
            Superpoint Transformer's rule, under which the weights have almost no effect.

    Returns:
        A call gives a `NAGBatch` with an item for each seed if `disjoint`, and otherwise the union
        of the crops.

    >>> class SameHeight(T.BaseSampleSubgraphs):
    ...     def neighborhood(self, data, seed):
    ...         return (data.pos[:, 2] - data.pos[seed, 2]).abs() < 0.5
    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> SameHeight(k=2, disjoint=True)(nag).num_graphs
    2
    """

    i_level: Any = INTEGER.or_none()
    k = INTEGER
    by_size = by_class = use_batch = disjoint = proportional = FLAG

    def __init__(
        self,
        i_level: int | None = 1,
        k: int = 1,
        by_size: bool = False,
        by_class: bool = False,
        use_batch: bool = True,
        disjoint: bool = False,
        *,
        proportional: bool = True,
    ) -> None:
        self.i_level, self.k, self.by_size, self.by_class = i_level, k, by_size, by_class
        self.use_batch, self.disjoint, self.proportional = use_batch, disjoint, proportional

    def neighborhood(self, data: Data, seed: int) -> Tensor:
        """Chooses the nodes to keep around one seed. The seed itself is always kept.

        Args:
            data: The level `i_level`. In a batch it holds the nodes of all items.
            seed: The seed's row in `data`.

        Returns:
            `[kept]` indices or a `[nodes]` mask.
        """
        raise NotImplementedError(f"{type(self).__name__} must define neighborhood")

    def _is_off(self) -> bool:
        return False

    def _find(self, pending: Pending, position: int, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """`(idx, pointers)`: each seed's nodes, ascending. Unless `disjoint`, a union will do."""
        data, found = pending.close_level(position), []
        for i, seed in enumerate(seeds.tolist()):
            nodes = as_index(self.neighborhood(data, seed), data.num_nodes, data.device)
            nodes = torch.cat([nodes, seeds[i : i + 1]])
            found.append(nodes[consecutive_cluster(nodes)[1]])
        return _joined(found, seeds)

    def _advance(self, pending: Pending) -> None:
        if self.i_level is None or self.k <= 0 or self._is_off():
            return
        selection = pending.selection
        position = selection.position(self.i_level, "i_level")
        weighing = self.by_size, self.by_class, self.proportional
        seeds = _steps.pick_seeds(selection, position, self.k, *weighing, self.use_batch)
        idx, pointers = self._find(pending, position, seeds)
        _steps.keep_subgraphs(selection, position, idx, pointers, self.disjoint)


def _joined(found: list[Tensor], seeds: Tensor) -> tuple[Tensor, Tensor]:
    sizes = seeds.new_tensor([len(nodes) for nodes in found])
    return torch.cat([seeds[:0], *found]), _ragged.pointers_of(sizes)


class SampleKHopSubgraphs(BaseSampleSubgraphs):
    """Crops a NAG to the nodes within a few edges of random seeds. Edges count in both directions.

    Args:
        hops: The most edges between a seed and a kept node. None or below 0 turns the step off.
        i_level, k, by_size, by_class, use_batch, disjoint, proportional: As in the base class.

    Returns:
        A call gives a `NAGBatch` with an item for each seed if `disjoint`, and otherwise the union
        of the crops.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.SampleKHopSubgraphs(hops=2, k=3, disjoint=True)(nag).num_graphs
    3
    """

    hops = INTEGER.or_none()

    def __init__(
        self,
        hops: int | None = 2,
        i_level: int | None = 1,
        k: int = 1,
        by_size: bool = False,
        by_class: bool = False,
        use_batch: bool = True,
        disjoint: bool = False,
        *,
        proportional: bool = True,
    ) -> None:
        self.hops = hops
        super().__init__(
            i_level, k, by_size, by_class, use_batch, disjoint, proportional=proportional
        )

    def _is_off(self) -> bool:
        return self.hops is None or self.hops < 0

    def _find(self, pending: Pending, position: int, seeds: Tensor) -> tuple[Tensor, Tensor]:
        assert self.hops is not None
        level = pending.selection.level(position)
        union, edge_index, starts, _ = k_hop_subgraph(
            seeds, self.hops, level.edge_index, True, level.size, "both"
        )
        if not self.disjoint:
            return _joined([union], seeds)
        # Each seed's paths lie within the union, so only the union's edges are indexed.
        colptr, row, _ = to_csc(torch.cat([edge_index, edge_index.flip(0)], 1), len(union))
        every_edge = [-1] * min(self.hops, len(union))
        walks = (
            neighbor_sample(colptr, row, start, every_edge, seed=0) for start in starts[:, None]
        )
        nodes, pointers = _joined([walk.nodes for walk in walks], seeds)
        owners = _ragged.owners(pointers, len(nodes), trusted=True)
        ascending = consecutive_cluster(owners * len(union) + nodes)[1]
        return union[nodes[ascending]], pointers


class SampleRadiusSubgraphs(BaseSampleSubgraphs):
    """Crops a NAG to balls around random seeds. A ball stays within its seed's batch item.

    Args:
        r: Nodes nearer than this to a seed are kept. None, 0 or less turns the step off.
        k_max: If given, a ball keeps only this many of its nearest nodes.
        cylindrical: Whether to ignore z, which crops columns in place of balls.
        i_level, k, by_size, by_class, use_batch, disjoint, proportional: As in the base class.

    Returns:
        A call gives a `NAGBatch` with an item for each seed if `disjoint`, and otherwise the union
        of the crops.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> ball = T.SampleRadiusSubgraphs(r=5)(nag)[1].pos
    >>> torch.cdist(ball, ball).max() < 10
    tensor(True)
    """

    r = NUMBER.or_none()
    k_max = Setting(_check.integer, 1).or_none()
    cylindrical = FLAG

    def __init__(
        self,
        r: float | None = 2,
        i_level: int | None = 1,
        k: int = 1,
        by_size: bool = False,
        by_class: bool = False,
        use_batch: bool = True,
        disjoint: bool = False,
        *,
        k_max: int | None = None,
        cylindrical: bool = False,
        proportional: bool = True,
    ) -> None:
        self.r, self.k_max, self.cylindrical = r, k_max, cylindrical
        super().__init__(
            i_level, k, by_size, by_class, use_batch, disjoint, proportional=proportional
        )

    def _is_off(self) -> bool:
        return self.r is None or self.r <= 0

    def _find(self, pending: Pending, position: int, seeds: Tensor) -> tuple[Tensor, Tensor]:
        assert self.r is not None
        return _steps.find_balls(
            pending.selection, position, seeds, self.r, self.k_max, self.cylindrical
        )
