"""A cloud that is sorted into its tree once, and then searched often."""

import copy
from typing import Any

import torch
from torch import Tensor

from ._arguments import as_float, as_seed, check_types
from ._fake import fake, fake_random, indices, unknown_length


class PointIndex:
    """Keeps the search tree of a cloud, so that many searches need not each build it.

    The index holds a copy of the points, as `clone` would make one. Later changes to `points` or
    `batch` do not reach it, and gradients flow back through it. It can be pickled, sent to
    DataLoader workers, and used in TorchScript and `torch.compile`.

    Args:
        points: `[n, axes]`, floats or integers. With more than 8 axes a tree rules out too little,
            so each query reads all points of its batch item.
        batch: `[n]` of integers, each point's batch item. Each search then needs a `query_batch`.

    >>> index = ns.PointIndex(torch.tensor([[0.0], [1.0], [3.0]]))
    >>> index.nearest_neighbors(torch.tensor([[2.5]]), k=2)
    (tensor([[2, 1]]), tensor([[0.2500, 2.2500]]))
    """

    @check_types
    def __init__(self, points: Tensor, batch: Tensor | None = None) -> None:
        self._tree = torch.ops.nagsample._point_tree(points, batch)
        # The copies are as the kernels read them, so that no search converts the cloud.
        is_float32 = points.is_floating_point() and points.element_size() <= 4
        dtype = torch.float32 if is_float32 else torch.float64
        self._points = points.to(dtype, copy=True).contiguous()
        self._batch = None if batch is None else batch.to(torch.long, copy=True).contiguous()

    @check_types
    def nearest_neighbors(
        self,
        queries: Tensor,
        k: int,
        r_max: float | int | None = None,
        query_batch: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Finds the `k` nearest points of each query, as `ns.nearest_neighbors` does.

        Args:
            queries: `[m, axes]`. Float64 or integers need an index of float64 or integers.
            k: How many neighbours each query gets.
            r_max: The largest distance of a neighbour, inclusive.
            query_batch: `[m]` of integers, each query's batch item, if the index has a batch.

        Returns:
            `(index, squared_distance)`, both `[m, k]`, nearest first and padded with -1. The
            distances have a gradient for the points and the queries.

        >>> index = ns.PointIndex(torch.tensor([[0.0], [1.0], [3.0]]))
        >>> index.nearest_neighbors(torch.tensor([[2.5]]), k=2, r_max=1)[0].tolist()
        [[2, -1]]
        """
        reach = None if r_max is None else as_float(r_max)
        return torch.ops.nagsample._nearest_in_tree(
            self._tree, self._points, k, queries, reach, self._batch, query_batch
        )

    @check_types
    def radius(
        self,
        queries: Tensor,
        r: float | int,
        query_batch: Tensor | None = None,
        max_num_neighbors: int = 32,
        select: str = "nearest",
        seed: int | None = None,
    ) -> Tensor:
        """Finds the points near each query, as `ns.radius` does.

        Args:
            queries: `[m, axes]`. Float64 or integers need an index of float64 or integers.
            r: A neighbour is nearer than this.
            query_batch: `[m]` of integers, each query's batch item, if the index has a batch.
            max_num_neighbors: The most neighbours that a query gets.
            select: Which to keep if there are more: the `"nearest"`, or a `"random"` uniform
                subset.
            seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU
                generator.

        Returns:
            `[2, pairs]` of int64: rows of `queries`, and below them their points, both ascending.

        >>> index = ns.PointIndex(torch.tensor([[0.0], [1.0], [3.0]]))
        >>> index.radius(torch.tensor([[0.8]]), r=1).tolist()
        [[0, 0], [0, 1]]
        """
        return torch.ops.nagsample._radius_in_tree(
            self._tree,
            self._points,
            queries,
            as_float(r),
            self._batch,
            query_batch,
            max_num_neighbors,
            select,
            as_seed(seed),
        )

    @torch.jit.unused
    def to(self, device: torch.device | str) -> "PointIndex":
        """Returns this index on another device, without building its tree again.

        Args:
            device: Where the queries will be.

        >>> index = ns.PointIndex(torch.tensor([[0.0], [1.0]])).to("cpu")
        >>> index.radius(torch.tensor([[0.8]]), r=0.5).tolist()
        [[0], [1]]
        """
        place, moved = torch.device(device), copy.copy(self)
        moved._tree, moved._points = self._tree.to(place), self._points.to(place)
        moved._batch = None if self._batch is None else self._batch.to(place)
        return moved


@fake("_point_tree")
def _fake_point_tree(points: Tensor, batch: Tensor | None) -> Tensor:
    return points.new_empty(unknown_length(), dtype=torch.uint8)


@fake("_nearest_in_tree")
def _fake_nearest_in_tree(
    tree: Tensor, points: Tensor, k: int, queries: Tensor, *_: Any
) -> tuple[Tensor, Tensor]:
    return torch.ops.nagsample.nearest_neighbors(points, k, queries)


@fake_random("_radius_in_tree")
def _fake_radius_in_tree(tree: Tensor, *_: Any) -> Tensor:
    return indices(tree, 2, unknown_length())
