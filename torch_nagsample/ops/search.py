"""Exact neighbour search and farthest point sampling, under torch_cluster's signatures."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_nodes, as_real, as_seed, expect, per_axis
from ._fake import fake, fake_random, indices, unknown_length


def nearest_neighbors(
    points: Tensor,
    k: int,
    queries: Tensor | None = None,
    r_max: float | int | None = None,
    batch: Tensor | None = None,
    query_batch: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`(index, squared_distance)`, both `[queries, k]`: nearest first, the lower index on a tie.

    Without `queries`, each point asks for the others. A row with fewer than `k` points in its batch
    item, or within `r_max` inclusive, ends in -1 in both.

    >>> ns.nearest_neighbors(torch.tensor([[0.0], [1.0], [3.0]]), k=1)[0].tolist()
    [[1], [0], [1]]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, points=points, queries=queries, batch=batch, query_batch=query_batch)
        expect(int, k=k)
        expect(float, r_max=r_max)
    reach = None if r_max is None else as_real(r_max)
    return torch.ops.nagsample.nearest_neighbors(points, k, queries, reach, batch, query_batch)


def _directions(x: Tensor) -> Tensor:
    """Between unit vectors, distances are in the order of the angles."""
    rows = x.detach()
    if rows.dtype != torch.float32:
        rows = rows.double()
    return torch.ops.nagsample._unit_rows(rows, rows)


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
    """`[2, pairs]`: each row of `y`, and its `k` nearest rows of `x`, nearest first.

    Here and in the other searches, `num_workers` and `batch_size` change nothing.

    >>> ns.knn(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[2.5]]), k=2).tolist()
    [[0, 0], [2, 1]]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, x=x, y=y, batch_x=batch_x, batch_y=batch_y)
        expect(int, k=k)
    if cosine:
        x, y = _directions(x), _directions(y)
    return torch.ops.nagsample.knn(x, y, k, batch_x, batch_y)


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
    """The edges to each point from its `k` nearest others. With `loop`, it is the first of them.

    >>> ns.knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), k=1).tolist()
    [[1, 0, 1], [0, 1, 2]]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, x=x, batch=batch)
        expect(int, k=k)
        expect(str, flow=flow)
    return torch.ops.nagsample.knn_graph(_directions(x) if cosine else x, k, batch, loop, flow)


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each row of `x`, the nearest row of `y` in its batch item, which must have one.

    >>> ns.nearest(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[4.0], [0.0]])).tolist()
    [1, 1, 0]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, x=x, y=y, batch_x=batch_x, batch_y=batch_y)
    return torch.ops.nagsample.nearest(x, y, batch_x, batch_y)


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
    """`[2, pairs]`: each row of `y`, and the rows of `x` nearer than `r`, ascending.

    Of more than `max_num_neighbors` it keeps the `"nearest"`, or a `"random"` uniform subset.

    >>> ns.radius(torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[0.8]]), r=1).tolist()
    [[0, 0], [0, 1]]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, x=x, y=y, batch_x=batch_x, batch_y=batch_y)
        expect(float, r=r)
        expect(int, max_num_neighbors=max_num_neighbors)
        expect(str, select=select)
    return torch.ops.nagsample.radius(
        x, y, as_real(r), batch_x, batch_y, max_num_neighbors, select=select, seed=as_seed(seed)
    )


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
    """The edges to each point from the others that `radius` gives. With `loop`, it is one of them.

    >>> ns.radius_graph(torch.tensor([[0.0], [1.0], [3.0]]), r=1.5).tolist()
    [[1, 0], [0, 1]]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, x=x, batch=batch)
        expect(float, r=r)
        expect(int, max_num_neighbors=max_num_neighbors)
        expect(str, flow=flow, select=select)
    return torch.ops.nagsample.radius_graph(
        x, as_real(r), batch, loop, max_num_neighbors, flow, select=select, seed=as_seed(seed)
    )


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | int | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
    count: int | None = None,
    seed: int | None = None,
) -> Tensor:
    """From each batch item in turn, points that are each the farthest from those before them.

    It takes `count` of an item's points, or else `ratio` of them (half), rounded up. `ptr` gives
    the items' borders in place of `batch`. Ties go to the lower index, and no point comes twice.

    `ratio` may be a tensor with a value for each item.

    >>> ns.fps(torch.tensor([[0.0], [1.0], [3.0]]), count=2, random_start=False).tolist()
    [0, 2]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, src=src, batch=batch)
        expect(float, ratio=ratio)
        expect(int, count=count)
    if ptr is not None:
        borders = as_nodes(ptr, "ptr", src.device)
        batch = torch.ops.nagsample._segment_owners(borders, src.size(0), False)
    ratios = None if ratio is None else per_axis(ratio, "ratio").detach()
    return torch.ops.nagsample.fps(
        src, batch, ratios, random_start, count=count, seed=as_seed(seed)
    )


def knn_interpolate(
    x: Tensor,
    pos_x: Tensor,
    pos_y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    k: int = 3,
    num_workers: int = 1,
) -> Tensor:
    """The features `x` at `pos_y`: a mean over the `k` nearest, by inverse squared distance.

    The gradient reaches `x`. A row whose batch item has no point gets zeros.

    >>> pos = torch.tensor([[0.0], [2.0]])
    >>> ns.knn_interpolate(torch.tensor([[1.0], [5.0]]), pos, torch.tensor([[1.0]])).tolist()
    [[3.0]]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, x=x, pos_x=pos_x, pos_y=pos_y, batch_x=batch_x, batch_y=batch_y)
    if x.dim() == 0 or pos_x.dim() == 0 or x.size(0) != pos_x.size(0):
        raise ValueError(f"x has the shape {list(x.shape)}, but pos_x has {list(pos_x.shape)}")
    index, squares = nearest_neighbors(pos_x.detach(), k, pos_y.detach(), None, batch_x, batch_y)
    count, found = index.size(0), index.flatten()
    # Empty places add to a spare row, so that no shape depends on the data.
    owners = torch.arange(count, device=index.device)[:, None].expand(-1, k).flatten()
    owners = owners.masked_fill(found < 0, count)
    weights = squares.flatten().clamp(min=1e-16).reciprocal()
    totals = torch.ops.nagsample.aggregate(weights, owners, "sum", count + 1)
    shares = (weights / totals[owners]).to(x.dtype if x.is_floating_point() else weights.dtype)
    rows = torch.ops.nagsample.gather_rows([x], found.clamp(min=0))[0]
    terms = rows * shares.view([-1] + [1] * (x.dim() - 1))
    return torch.ops.nagsample.aggregate(terms, owners, "sum", count + 1)[:count]


@fake("nearest_neighbors")
def _fake_nearest_neighbors(
    points: Tensor, k: int, queries: Tensor | None = None, *_: Any, **__: Any
) -> tuple[Tensor, Tensor]:
    asking = points if queries is None else queries
    is_single = all(x.is_floating_point() and x.element_size() <= 4 for x in (points, asking))
    index = indices(points, asking.shape[0], k)
    return index, torch.empty_like(index, dtype=torch.float32 if is_single else torch.float64)


@fake("nearest")
def _fake_nearest(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(x, x.shape[0])


@fake_random("fps")
def _fake_fps(src: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(src, unknown_length())


def _fake_edges(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(x, 2, unknown_length())


fake("knn")(_fake_edges)
fake("knn_graph")(_fake_edges)
fake_random("radius")(_fake_edges)
fake_random("radius_graph")(_fake_edges)
