"""Transforms that find each point's neighbours, and make a graph of them."""

import copy

import torch
from torch import Tensor

from ..data._attributes import without
from ..data.data import Data
from ..ops.graph import linked_nodes, table_edges, weigh_edges
from ..ops.group import aggregate
from ..ops.neighbors import nearest_neighbors
from ..ops.sample import random_bits
from ..ops.select import gather_rows
from ._check import COUNT, FLAG, INTEGER, NUMBER
from ._clouds import lengths, mean_of_item, needed, positions
from .base import Transform
from .edges import refuse_other_edge_keys


def with_edges(data: Data, edge_index: Tensor, edge_attr: Tensor | None) -> Data:
    """A copy of `data` with these edges in place of its own and all their attributes."""
    out = without(data, data._keys_of("edge"))
    out.edge_index = edge_index
    out.set("edge_attr", edge_attr, "edge")
    return out


class KNN(Transform):
    """Finds each point's nearest neighbours within its batch item.

    Args:
        k: The number of neighbours. 0 or less turns the step off.
        r_max: The largest distance to a neighbour. 0 or less turns the step off.
        oversample: Whether to fill short rows with random repeats. Otherwise they end in -1.
        self_is_neighbor: Whether each point is its own first neighbour.
        verbose: Unused. Superpoint Transformer's lists pass it.

    Returns:
        A call gives the `Data` with `neighbor_index`, as `[points, k]` of int64, nearest first,
        and the squared distances in `neighbor_distance`, as `[points, k]` of float32.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]))
    >>> T.KNN(k=2, r_max=2.5)(cloud).neighbor_index.tolist()
    [[1, -1], [0, 2], [1, -1]]
    """

    k = INTEGER
    r_max = NUMBER
    oversample = self_is_neighbor = verbose = FLAG

    def __init__(
        self,
        k: int = 50,
        r_max: float = 1,
        oversample: bool = False,
        self_is_neighbor: bool = False,
        verbose: bool = False,
    ) -> None:
        self.k, self.r_max, self.oversample = k, r_max, oversample
        self.self_is_neighbor, self.verbose = self_is_neighbor, verbose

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
            bits = random_bits(index.numel(), None, pos.device).view_as(index)
            drawn = bits % counts.clamp(min=1)
            columns = torch.arange(self.k, device=pos.device).where(index >= 0, drawn)
            index, squares = index.gather(1, columns), squares.gather(1, columns)
        out._put("neighbor_index", index, "node", "reference")
        out._put("neighbor_distance", squares.float(), "node")
        return out


class AdjacencyGraph(Transform):
    """Links each point to its nearest neighbours, which `KNN` has found.

    Args:
        k: How many columns of `neighbor_index` to use.
        w: If positive, an edge weighs `1 / (w + d / mean(d))`, where `d` is its squared length
            and the mean is over its batch item. Otherwise each edge weighs 1.

    Returns:
        A call gives the `Data` with `edge_index`, as `[2, edges]`, and the weights in `edge_attr`,
        as `[edges]` of float32. They replace any edges that it had.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]))
    >>> T.AdjacencyGraph(k=1)(T.KNN(k=2, r_max=9)(cloud)).edge_index.tolist()
    [[0, 1, 2], [1, 0, 1]]
    """

    k = COUNT
    w = NUMBER

    def __init__(self, k: int = 10, w: float = -1) -> None:
        self.k, self.w = k, w

    def _process(self, data: Data) -> Data:
        index = needed(data, "neighbor_index")
        if index.dim() != 2 or index.shape[1] < self.k:
            raise ValueError(f"k is {self.k}, but neighbor_index has the shape {list(index.shape)}")
        if self.w <= 0:
            edges = table_edges(index, self.k)[0]
            return with_edges(data, edges, torch.ones(edges.shape[1], device=edges.device))
        distances = needed(data, "neighbor_distance").float()
        edges, squares = table_edges(index, self.k, distances.detach())
        items = None if data.batch is None else data.batch[edges[0]]
        if distances.requires_grad:  # The kernels have no gradient. These steps give their bits.
            squares = distances[:, : self.k][index[:, : self.k] >= 0]
            ratios = (squares / mean_of_item(squares, items)).nan_to_num(1.0)
            return with_edges(data, edges, ratios.add(self.w).reciprocal())
        means = None if items is None else mean_of_item(squares, items)
        return with_edges(data, edges, weigh_edges(squares, means, self.w))


def _fitted(y: Tensor, x: Tensor, items: Tensor, new_x: Tensor, new_items: Tensor) -> Tensor:
    """Fits a line to each column of `y` over `x` in each batch item, and evaluates it at `new_x`.

    An item with nothing to fit gets 1, which is the weight of an edge without `edge_attr`.
    """
    values, x = y.double().reshape(len(y), -1), x.double()[:, None]
    count = int(torch.cat([items, new_items]).max()) + 1

    def by_item(rows: Tensor, reduce: str = "mean") -> Tensor:
        return aggregate(rows, items, reduce, count)

    centres = by_item(x)
    offsets = x - centres[items]
    slopes = by_item(offsets * values) / by_item(offsets.square())
    slopes = slopes.where(by_item(x, "min") < by_item(x, "max"), 0)
    means = by_item(values).where(by_item(torch.ones_like(x)) > 0, 1)
    new = means[new_items] + slopes[new_items] * (new_x.double()[:, None] - centres[new_items])
    return new.to(y.dtype).view(-1, *y.shape[1:])


class ConnectIsolated(Transform):
    """Links each node that has no edge to the nearest other nodes of its batch item.

    Args:
        k: How many edges such a node gets.

    Returns:
        A call gives the `Data` with the new edges appended to `edge_index`. Their `edge_attr`
        comes from a line that is fitted to the old edges' values over their lengths.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]))
    >>> cloud.edge_index = torch.tensor([[0], [1]])
    >>> T.ConnectIsolated(k=1)(cloud).edge_index.tolist()
    [[0, 2], [1, 1]]
    """

    k = COUNT

    def __init__(self, k: int = 1) -> None:
        self.k = k

    def _process(self, data: Data) -> Data:
        pos, batch, edges = positions(data), data.batch, data.edge_index
        edges = pos.new_empty((2, 0), dtype=torch.long) if edges is None else edges.long()
        alone = linked_nodes(edges, len(pos)).logical_not_().nonzero()[:, 0]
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
            owners = edges.new_zeros(len(pos)) if batch is None else batch.long()
            known = attr, lengths(targets - sources), owners[edges[0]]
            # As in Superpoint Transformer, the line is evaluated at the squared lengths.
            attr = torch.cat([attr, _fitted(*known, squares[is_other], owners[new[0]])])
        return with_edges(data, torch.cat([edges, new], 1), attr)
