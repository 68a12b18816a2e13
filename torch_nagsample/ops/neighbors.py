"""Exact neighbour search and farthest point sampling."""

from typing import Any

import torch
from torch import Tensor

from .._torch_private import assert_when_run
from ._arguments import as_float, as_nodes, as_seed, check_types, per_axis
from ._fake import fake, fake_random, indices, unknown_length
from .group import unit_rows
from .select import interpolate_rows, segment_owners


@check_types
def nearest_neighbors(
    points: Tensor,
    k: int,
    queries: Tensor | None = None,
    r_max: float | int | None = None,
    batch: Tensor | None = None,
    query_batch: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Finds the `k` nearest points of each query, as a table.

    Args:
        points: `[n, axes]`, floats or integers.
        k: How many neighbours each query gets.
        queries: `[m, axes]`. By default each point is a query, and is not its own neighbour.
        r_max: The largest distance of a neighbour, inclusive.
        batch, query_batch: `[n]` and `[m]` of integers, each row's batch item. With `queries`, give
            both or neither.

    Returns:
        `(index, squared_distance)`, both `[queries, k]`. The nearest is first, and on a tie the
        lower index. A query with fewer than `k` neighbours has its row padded with -1 in both.
        The distances have a gradient for `points` and `queries`, to which the padding adds nothing.

    >>> ns.nearest_neighbors(torch.tensor([[0.0], [1.0], [3.0]]), k=1)[0].tolist()
    [[1], [0], [1]]
    """
    reach = None if r_max is None else as_float(r_max)
    return torch.ops.nagsample.nearest_neighbors(points, k, queries, reach, batch, query_batch)


@fake("nearest_neighbors")
def _fake_nearest_neighbors(
    points: Tensor, k: int, queries: Tensor | None = None, *_: Any, **__: Any
) -> tuple[Tensor, Tensor]:
    sought = points if queries is None else queries
    is_float32 = all(x.is_floating_point() and x.element_size() <= 4 for x in (points, sought))
    index = indices(points, sought.shape[0], k)
    return index, torch.empty_like(index, dtype=torch.float32 if is_float32 else torch.float64)


def _directions(x: Tensor) -> Tensor:
    """Scales rows to length 1, where the nearest row is the one at the smallest angle."""
    rows = x.detach()
    if rows.dtype != torch.float32:
        rows = rows.double()
    return unit_rows(rows, rows)


@check_types
def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Finds the `k` nearest rows of `x` for each row of `y`, as `torch_cluster.knn` does.

    Args:
        x: `[n, axes]`, the points to search.
        y: `[m, axes]`, the queries.
        k: How many neighbours each query gets, if its batch item has that many.
        batch_x, batch_y: `[n]` and `[m]` of integers, each row's batch item. Give both or neither.
        cosine: Whether to compare the rows' directions instead of their positions.
        num_workers, batch_size: Ignored. They are there for torch_cluster's callers.

    Returns:
        `[2, pairs]` of int64: rows of `y`, ascending, and below them their rows of `x`, nearest
        first.

    >>> ns.knn(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[2.5]]), k=2).tolist()
    [[0, 0], [2, 1]]
    """
    if cosine:
        x, y = _directions(x), _directions(y)
    return torch.ops.nagsample.knn(x, y, k, batch_x, batch_y)


@check_types
def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Links each point to its `k` nearest neighbours, as `torch_cluster.knn_graph` does.

    Args:
        x: `[n, axes]`, the points.
        k: How many edges each point gets, if its batch item has that many points.
        batch: `[n]` of integers, each point's batch item. No edge joins two items.
        loop: Whether each point is the first of its own `k` neighbours.
        flow: `"source_to_target"` puts the neighbours in row 0 of the result, and
            `"target_to_source"` in row 1.
        cosine: Whether to compare the rows' directions instead of their positions.
        num_workers, batch_size: Ignored. They are there for torch_cluster's callers.

    Returns:
        `[2, edges]` of int64, point by point and nearest first.

    >>> ns.knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), k=1).tolist()
    [[1, 0, 1], [0, 1, 2]]
    """
    return torch.ops.nagsample.knn_graph(_directions(x) if cosine else x, k, batch, loop, flow)


@check_types
def radius(
    x: Tensor,
    y: Tensor,
    r: float | int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    select: str = "nearest",
    seed: int | None = None,
) -> Tensor:
    """Finds the rows of `x` near each row of `y`, as `torch_cluster.radius` does.

    Args:
        x: `[n, axes]`, the points to search.
        y: `[m, axes]`, the queries.
        r: A neighbour is nearer than this.
        batch_x, batch_y: `[n]` and `[m]` of integers, each row's batch item. Give both or neither.
        max_num_neighbors: The most neighbours that a query gets.
        num_workers, batch_size: Ignored. They are there for torch_cluster's callers.
        select: Which to keep if there are more: the `"nearest"`, or a `"random"` uniform subset.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        `[2, pairs]` of int64: rows of `y`, and below them their rows of `x`, both ascending.

    >>> ns.radius(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[0.8]]), r=1).tolist()
    [[0, 0], [0, 1]]
    """
    return torch.ops.nagsample.radius(
        x, y, as_float(r), batch_x, batch_y, max_num_neighbors, select=select, seed=as_seed(seed)
    )


@check_types
def radius_graph(
    x: Tensor,
    r: float | int,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
    select: str = "nearest",
    seed: int | None = None,
) -> Tensor:
    """Links each point to those near it, as `torch_cluster.radius_graph` does.

    Args:
        x: `[n, axes]`, the points.
        r: A neighbour is nearer than this.
        batch: `[n]` of integers, each point's batch item. No edge joins two items.
        loop: Whether each point is one of its own neighbours.
        max_num_neighbors: The most edges that a point gets.
        flow: `"source_to_target"` puts the neighbours in row 0 of the result, and
            `"target_to_source"` in row 1.
        num_workers, batch_size: Ignored. They are there for torch_cluster's callers.
        select: Which to keep if there are more: the `"nearest"`, or a `"random"` uniform subset.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        `[2, edges]` of int64, point by point and by ascending neighbour.

    >>> ns.radius_graph(torch.tensor([[0.0], [1.0], [3.0]]), r=1.5).tolist()
    [[1, 0], [0, 1]]
    """
    return torch.ops.nagsample.radius_graph(
        x, as_float(r), batch, loop, max_num_neighbors, flow, select=select, seed=as_seed(seed)
    )


@fake("knn")
@fake("knn_graph")
def _fake_edges(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(x, 2, unknown_length())


fake_random("radius")(_fake_edges)
fake_random("radius_graph")(_fake_edges)


@check_types
def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """Finds the nearest row of `y` for each row of `x`, as `torch_cluster.nearest` does.

    Args:
        x: `[n, axes]`, the queries.
        y: `[m, axes]`, the points to search.
        batch_x, batch_y: `[n]` and `[m]` of integers, each row's batch item. Give both or neither.

    Returns:
        `[n]` of int64.

    Raises:
        ValueError: A row of `x` has no row of `y` in its batch item.

    >>> ns.nearest(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[4.0], [0.0]])).tolist()
    [1, 1, 0]
    """
    return torch.ops.nagsample.nearest(x, y, batch_x, batch_y)


@fake("nearest")
def _fake_nearest(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(x, x.shape[0])


@check_types
def radius_nodes(
    pos: Tensor,
    seeds: Tensor | int | list[int],
    r: float | int,
    batch: Tensor | None = None,
    k_max: int | None = None,
    cylindrical: bool = False,
) -> tuple[Tensor, Tensor]:
    """Finds the points in a ball or cylinder around each of some seed points.

    Args:
        pos: `[n, axes]`, the points.
        seeds: The rows of `pos` that are the centres: a 1-D tensor, a list or one row.
        r: A point of the ball is nearer than this to its centre.
        batch: `[n]` of integers, each point's batch item. A ball stays within its seed's item.
        k_max: The most points in a ball. It keeps the nearest, and on a tie the lower index.
        cylindrical: Whether distances use only the first two axes.

    Returns:
        `(idx, pointers)`, int64 of the shapes `[found]` and `[seeds + 1]`. Seed `i` has the points
        `idx[pointers[i]:pointers[i + 1]]`, ascending.

    >>> pos = torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]])
    >>> ns.radius_nodes(pos, seeds=torch.tensor([0, 2]), r=1.5)
    (tensor([0, 1, 2]), tensor([0, 2, 3]))
    """
    centres = as_nodes(seeds, "seeds", pos.device)
    return torch.ops.nagsample.radius_nodes(pos, centres, as_float(r), batch, k_max, cylindrical)


@fake("radius_nodes")
def _fake_radius_nodes(pos: Tensor, seeds: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return indices(pos, unknown_length()), indices(pos, seeds.numel() + 1)


def nearest_to(pos: Tensor, centre: list[float], k: int) -> Tensor:
    """Finds the `k` points nearest to one centre, which may be most of the cloud.

    Args:
        pos: `[n, 3]`, the points. Distances are computed in their type.
        centre: Three numbers.
        k: How many points to find. The lower index wins a tie, and NaN is farthest.

    Returns:
        `[min(k, n)]` of int64, ascending.

    >>> pos = torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]])
    >>> ns.ops.neighbors.nearest_to(pos, [2.5, 0.0, 0.0], 2)
    tensor([1, 2])
    """
    return torch.ops.nagsample._nearest_to(pos, centre, k)


@fake("_nearest_to")
def _fake_nearest_to(pos: Tensor, centre: list[float], k: int) -> Tensor:
    return indices(pos, torch.sym_min(pos.shape[0], k))


@check_types
def fps(
    src: Tensor | None = None,
    batch: Tensor | None = None,
    ratio: Tensor | float | int | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
    count: Tensor | int | list[int] | None = None,
    seed: int | None = None,
    x: Tensor | None = None,
) -> Tensor:
    """Farthest point sampling, as in `torch_cluster.fps`.

    Each pick is the point of its batch item that is farthest from the picks before it. Ties go to
    the lower index, and no point is picked twice.

    Args:
        src: `[n, axes]`, the points.
        batch: `[n]` of integers, each point's batch item.
        ratio: The share of each item's points to pick, rounded up: one number, or a tensor with one
            for each item. By default it is a half.
        random_start: Whether an item's first pick is random. Otherwise it is its first point.
        batch_size: Ignored. It is there for torch_cluster's callers.
        ptr: `[items + 1]` of integers, where each item starts, in place of `batch`.
        count: How many points to pick, in place of `ratio`: one integer, or one for each item. An
            item that has fewer gives them all.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.
        x: The points under PyG's name for them, in place of `src`.

    Returns:
        `[picks]` of int64, by ascending item and then in the order of picking.

    >>> ns.fps(torch.tensor([[0.0], [1.0], [3.0]]), count=2, random_start=False).tolist()
    [0, 2]
    """
    if src is None:
        if x is None:
            raise TypeError("src must be of type Tensor, not None, unless x is given")
        src = x
    elif x is not None:
        raise TypeError("give src or x, not both")
    if ptr is not None:
        borders = as_nodes(ptr, "ptr", src.device)
        batch = segment_owners(borders, src.size(0), False)
    ratios = None if ratio is None else per_axis(ratio, "ratio").detach()
    same_count: int | None = None
    counts: Tensor | None = None
    if count is not None:
        if isinstance(count, int):
            same_count = count
        else:
            counts = per_axis(count, "count")
    return torch.ops.nagsample.fps(
        src, batch, ratios, random_start, count=same_count, seed=as_seed(seed), counts=counts
    )


@fake_random("fps")
def _fake_fps(src: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(src, unknown_length())


@check_types
def knn_interpolate(
    x: Tensor,
    pos_x: Tensor,
    pos_y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    k: int = 3,
    num_workers: int = 1,
) -> Tensor:
    """Interpolates features from one cloud to another, as PyG's `knn_interpolate` does.

    Each target gets the mean of its `k` nearest points, weighted by inverse squared distance. The
    gradient reaches `x`, but not the positions.

    Args:
        x: `[n, ...]`, the features of the points.
        pos_x: `[n, axes]`, the points.
        pos_y: `[m, axes]`, the targets.
        batch_x, batch_y: `[n]` and `[m]` of integers, each row's batch item. Give both or neither.
        k: How many points each target draws on.
        num_workers: Ignored. It is there for PyG's callers.

    Returns:
        `[m, ...]`. A target whose batch item has no point gets zeros.

    >>> pos = torch.tensor([[0.0], [2.0]])
    >>> ns.knn_interpolate(torch.tensor([[1.0], [5.0]]), pos, torch.tensor([[1.0]])).tolist()
    [[3.0]]
    """
    if not torch.jit.is_scripting() and torch.compiler.is_compiling():
        assert_when_run(x.size(0) == pos_x.size(0))
    elif x.dim() == 0 or pos_x.dim() == 0 or x.size(0) != pos_x.size(0):
        raise ValueError(f"x has the shape {list(x.shape)}, but pos_x has {list(pos_x.shape)}")
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    index, squares = nearest_neighbors(pos_x.detach(), k, pos_y.detach(), None, batch_x, batch_y)
    return interpolate_rows(x, index, squares)
