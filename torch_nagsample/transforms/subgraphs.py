"""Transforms that crop a NAG to the surroundings of random seeds."""

import torch
from torch import Tensor

from .._selection import _ragged
from .._selection._index import as_index
from ..data.data import Data
from ..ops.graph import k_hop_subgraph
from ..ops.group import consecutive_cluster, group_by
from . import _check, _steps
from .base import Pending, Sampler


class BaseSampleSubgraphs(Sampler):
    """Draws `k` seeds of level `i_level` by weight, and keeps the nodes around them.

    A subclass defines `neighborhood`. With `use_batch` the seeds are spread over a batch's items.
    With `disjoint` each seed gives an item of a `NAGBatch`; otherwise the union is selected.

    >>> class SameHeight(T.BaseSampleSubgraphs):
    ...     def neighborhood(self, data, seed):
    ...         return (data.pos[:, 2] - data.pos[seed, 2]).abs() < 0.5
    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> SameHeight(k=2, disjoint=True)(nag).num_graphs
    2
    """

    def __init__(
        self,
        i_level: int | None = 1,
        k: int = 1,
        by_size: bool = False,
        by_class: bool = False,
        use_batch: bool = True,
        disjoint: bool = False,
        *,
        proportional: bool = False,
    ) -> None:
        self.i_level = None if i_level is None else _check.integer("i_level", i_level)
        self.k = _check.integer("k", k)
        self.by_size = _check.flag("by_size", by_size)
        self.by_class = _check.flag("by_class", by_class)
        self.use_batch = _check.flag("use_batch", use_batch)
        self.disjoint = _check.flag("disjoint", disjoint)
        self.proportional = _check.flag("proportional", proportional)

    def neighborhood(self, data: Data, seed: int) -> Tensor:
        """The nodes of `data`, the level of the seeds, to keep around one seed: indices or a mask.

        The seed itself is always kept.
        """
        raise NotImplementedError(f"{type(self).__name__} must define neighborhood")

    def _is_off(self) -> bool:
        return False

    def _find(self, pending: Pending, position: int, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """`(idx, pointers)`: ascending nodes for each seed, or for all if only the union counts."""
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
    """Keeps what is within `hops` edges, either way, of `k` seeds.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.SampleKHopSubgraphs(hops=2, k=3, disjoint=True)(nag).num_graphs
    3
    """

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
        proportional: bool = False,
    ) -> None:
        self.hops = None if hops is None else _check.integer("hops", hops)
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
        # Every path of a seed lies in the union, so the scene's edges are not read again.
        nodes, pointers = _reach_apart(starts, edge_index, len(union), self.hops)
        return union[nodes], pointers


def _reach_apart(starts: Tensor, edges: Tensor, size: int, hops: int) -> tuple[Tensor, Tensor]:
    """Walks from all starts at once. Numbering nodes `start * size + node` keeps them apart."""
    edges = torch.cat([edges, edges.flip(0)], 1)
    pointers, order = group_by(edges[0], size)
    neighbors = [pointers, edges[1, order]]
    firsts = torch.arange(len(starts) + 1, device=starts.device) * size
    found = frontier = firsts[:-1] + starts
    while hops > 0 and len(frontier):
        nodes = frontier % size
        bounds, reached = _ragged.select(neighbors, nodes)
        reached += (frontier - nodes)[_ragged.owners(bounds, len(reached), trusted=True)]
        merged = torch.cat([reached, found])
        last = consecutive_cluster(merged)[1]
        found, frontier, hops = merged[last], merged[last[last < len(reached)]], hops - 1
    return found % max(size, 1), torch.searchsorted(found, firsts)


class SampleRadiusSubgraphs(BaseSampleSubgraphs):
    """Keeps the nodes nearer than `r` to `k` seeds, each within the seed's own batch item.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> ball = T.SampleRadiusSubgraphs(r=5)(nag)[1].pos
    >>> torch.cdist(ball, ball).max() < 10
    tensor(True)
    """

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
        proportional: bool = False,
    ) -> None:
        self.r = None if r is None else _check.number("r", r)
        super().__init__(
            i_level, k, by_size, by_class, use_batch, disjoint, proportional=proportional
        )
        self.k_max = None if k_max is None else _check.integer("k_max", k_max, 1)
        self.cylindrical = _check.flag("cylindrical", cylindrical)

    def _is_off(self) -> bool:
        return self.r is None or self.r <= 0

    def _find(self, pending: Pending, position: int, seeds: Tensor) -> tuple[Tensor, Tensor]:
        assert self.r is not None
        return _steps.find_balls(
            pending.selection, position, seeds, self.r, self.k_max, self.cylindrical
        )
