"""Transforms that find each point's neighbours, and make a graph of them."""

import copy

import torch
from torch import Tensor

from .._selection._index import check_indices
from ..data._attributes import without
from ..data.data import Data
from ..ops.sample import random_bits
from ..ops.search import nearest_neighbors
from ..ops.select import gather_rows
from . import _check
from ._clouds import lengths, mean_of_all, needed, positions
from .base import Transform
from .edges import refuse_other_edge_keys


def with_edges(data: Data, edge_index: Tensor, edge_attr: Tensor | None) -> Data:
    """In the place of all its edges and their attributes."""
    out = without(data, data._keys_of("edge"))
    out.edge_index = edge_index
    out.set("edge_attr", edge_attr, "edge")
    return out


class KNN(Transform):
    """Stores each point's `k` nearest others within `r_max` as `neighbor_index`, and their squared
    distances as `neighbor_distance`. Short rows end in -1, or with `oversample` in random repeats.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]))
    >>> T.KNN(k=2, r_max=2.5)(cloud).neighbor_index.tolist()
    [[1, -1], [0, 2], [1, -1]]
    """

    def __init__(
        self,
        k: int = 50,
        r_max: float = 1,
        oversample: bool = False,
        self_is_neighbor: bool = False,
        verbose: bool = False,
    ) -> None:
        self.k = _check.integer("k", k)
        self.r_max = _check.number("r_max", r_max)
        self.oversample = _check.flag("oversample", oversample)
        self.self_is_neighbor = _check.flag("self_is_neighbor", self_is_neighbor)
        self.verbose = _check.flag("verbose", verbose)

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        if self.k <= 0 or self.r_max <= 0:
            return out
        pos, others = positions(data), self.k - self.self_is_neighbor
        index, squares = nearest_neighbors(pos, others, None, self.r_max, data.batch)
        if self.self_is_neighbor:
            index = torch.cat([torch.arange(len(pos), device=pos.device)[:, None], index], 1)
            squares = torch.nn.functional.pad(squares, (1, 0))
        if self.oversample:
            counts = (index >= 0).sum(1, keepdim=True)
            drawn = random_bits(index.numel(), None, pos.device).view_as(index) % counts.clamp(
                min=1
            )
            columns = torch.arange(self.k, device=pos.device).where(index >= 0, drawn)
            index, squares = index.gather(1, columns), squares.gather(1, columns)
        out._put("neighbor_index", index, "node", "reference")
        out._put("neighbor_distance", squares.float(), "node")
        return out


class AdjacencyGraph(Transform):
    """Links each point to its first `k` neighbours. An edge weighs 1, or for `w > 0`,
    `1 / (w + its squared length / the mean of those)`.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]))
    >>> T.AdjacencyGraph(k=1)(T.KNN(k=2, r_max=9)(cloud)).edge_index.tolist()
    [[0, 1, 2], [1, 0, 1]]
    """

    def __init__(self, k: int = 10, w: float = -1) -> None:
        self.k = _check.integer("k", k, 0)
        self.w = _check.number("w", w)

    def _process(self, data: Data) -> Data:
        index = needed(data, "neighbor_index")
        if index.dim() != 2 or index.shape[1] < self.k:
            raise ValueError(f"k is {self.k}, but neighbor_index has the shape {list(index.shape)}")
        edges = torch.empty(2, len(index), self.k, dtype=torch.long, device=index.device)
        edges[0], edges[1] = (
            torch.arange(len(index), device=index.device)[:, None],
            index[:, : self.k],
        )
        edges = edges.flatten(1)
        is_whole = edges.numel() == 0 or edges[1].min() >= 0
        kept = slice(None) if is_whole else (edges[1] >= 0).nonzero()[:, 0]
        edges = edges if is_whole else torch.stack(gather_rows(list(edges), kept))  # type: ignore[arg-type]
        if self.w <= 0:
            return with_edges(data, edges, torch.ones(edges.shape[1], device=edges.device))
        squares = needed(data, "neighbor_distance")[:, : self.k].flatten()[kept].float()
        weights = (squares / mean_of_all(squares)).nan_to_num_(1.0).add_(self.w).reciprocal_()
        return with_edges(data, edges, weights)


def _fitted(old: Tensor, at: Tensor, wanted: Tensor) -> Tensor:
    """Each column of `old`, as a line over `at` by least squares, at `wanted`."""
    values, at = old.double().reshape(len(old), -1), at.double()[:, None]
    centre, level = mean_of_all(at), mean_of_all(values)
    spread = mean_of_all((at - centre).square())
    slope = (mean_of_all((at - centre) * values) / spread).where(at.amin() < at.amax(), 0)
    new = level + slope * (wanted.double()[:, None] - centre)
    return new.to(old.dtype).view(-1, *old.shape[1:])


class ConnectIsolated(Transform):
    """Appends edges from each node that has none to its `k` nearest others. Their `edge_attr` comes
    from a line that is fitted to the old edges' lengths.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]))
    >>> cloud.edge_index = torch.tensor([[0], [1]])
    >>> T.ConnectIsolated(k=1)(cloud).edge_index.tolist()
    [[0, 2], [1, 1]]
    """

    def __init__(self, k: int = 1) -> None:
        self.k = _check.integer("k", k, 0)

    def _process(self, data: Data) -> Data:
        pos, batch, edges = positions(data), data.batch, data.edge_index
        edges = pos.new_empty((2, 0), dtype=torch.long) if edges is None else edges.long()
        check_indices(edges, len(pos), "edge_index")
        is_alone = pos.new_ones(len(pos), dtype=torch.bool).index_fill_(0, edges.flatten(), False)
        alone = is_alone.nonzero()[:, 0]
        if len(alone) == 0 or self.k == 0:
            return copy.copy(data)
        refuse_other_edge_keys(data._keys_of("edge"))
        items = None if batch is None else batch[alone]
        index, squares = nearest_neighbors(
            pos, min(self.k + 1, len(pos)), pos[alone], None, batch, items
        )
        is_other = (index >= 0) & (index != alone[:, None])
        is_other &= is_other.cumsum(1) <= self.k
        new = torch.stack([alone[:, None].expand_as(index)[is_other], index[is_other]])
        attr = data.edge_attr if edges.numel() else None
        if attr is not None:
            sources, targets = (gather_rows([pos], ends)[0] for ends in edges)
            # Superpoint Transformer fits on lengths, and then puts in their squares.
            attr = torch.cat([attr, _fitted(attr, lengths(targets - sources), squares[is_other])])
        return with_edges(data, torch.cat([edges, new], 1), attr)
