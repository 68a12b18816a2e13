"""Neighbour search, farthest point sampling and PyG's loader, each beside its peers."""

import functools
import importlib
from typing import Any

import torch
from torch import Tensor

import torch_nagsample as ns

from . import baseline, workloads
from .cases import Budget, Contest, Size, case, peers

K, REACH = 16, 0.05
# Stock PyTorch must measure every pair, so each size has this many points to a batch item.
ITEM = 4096


def items_of(n: int, shape: str, device: str) -> tuple[Tensor, Tensor, list[Tensor]]:
    """A tenth of n points, as each has many neighbours."""
    pos = workloads.cloud(max(n // 10, 100), shape, device).pos
    return pos, torch.arange(len(pos), device=device) // ITEM, list(pos.split(ITEM))


def distances(a: Tensor, b: Tensor) -> Tensor:
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")


def tree_of(package: Any, points: Tensor) -> Any:
    module = "spatial" if package.__name__ == "scipy" else "kdtree"
    return importlib.import_module(f"{package.__name__}.{module}").KDTree(points.numpy())


def search_tree(package: Any, points: Tensor, queries: Tensor, k: int) -> tuple[Any, Any]:
    """`(distances, index)` from a new tree of SciPy, pykdtree or pynanoflann."""
    threads = torch.get_num_threads()
    if package.__name__ == "pynanoflann":
        tree = package.KDTree(k, leaf_size=16)
        tree.fit(points.numpy())
        return tree.kneighbors(queries.numpy(), n_jobs=threads)
    options = {"workers": threads} if package.__name__ == "scipy" else {}
    return tree_of(package, points).query(queries.numpy(), k, **options)


@case(budget=Budget(launches=28, waits=2, bytes_per_element=530, serial=21_000))
def nearest_neighbors(n: int, shape: str, device: str) -> Contest:
    pos, batch, items = items_of(n, shape, device)

    def by_trees(package: Any) -> float:
        return sum(search_tree(package, x, x, K + 1)[0].sum() for x in items)

    return Contest(
        lambda: ns.nearest_neighbors(pos, K, batch=batch)[1].sqrt_().sum(),
        lambda: sum(distances(x, x).topk(K + 1, largest=False).values.sum() for x in items),
        peers(device, scipy=by_trees, pykdtree=by_trees, pynanoflann=by_trees),
        (20 + 12 * K) * len(pos),
        size=Size.points(pos),
    )


@case(budget=Budget(launches=31, waits=4, bytes_per_element=400, serial=24_000))
def radius(n: int, shape: str, device: str) -> Contest:
    pos, batch, items = items_of(n, shape, device)
    arguments = pos, pos[::4].contiguous(), REACH, batch, batch[::4].contiguous(), 1000

    def by_scipy(package: Any) -> int:
        trees = [(tree_of(package, x[::4]), tree_of(package, x)) for x in items]
        return sum(len(a.sparse_distance_matrix(b, REACH, output_type="ndarray")) for a, b in trees)

    return Contest(
        lambda: ns.radius(*arguments).shape[1],
        lambda: sum(len((distances(x[::4], x) < REACH).nonzero()) for x in items),
        peers(device, scipy=by_scipy, torch_cluster=lambda peer: peer.radius(*arguments).shape[1]),
        25 * len(pos) + ns.radius(*arguments).nbytes,
        size=Size.points(pos),
    )


@case(budget=Budget(launches=59, waits=11, bytes_per_element=550, serial=130_000))
def point_index(n: int, shape: str, device: str) -> Contest:
    """One tree, built on the clock, and ten searches that ask for a hundredth of the points."""
    pos = workloads.cloud(n, shape, device).pos
    asks = pos[ns.random_subset(n, max(n // 100, 10), 0, device)].chunk(10)

    def ours() -> Any:
        index = ns.PointIndex(pos)
        return sum(index.nearest_neighbors(ask, K)[1].sqrt_().sum() for ask in asks)

    def by_tree(package: Any) -> float:
        tree = tree_of(package, pos)
        return sum(tree.query(ask.numpy(), K)[0].sum() for ask in asks)

    moved = 12 * n + (12 + 12 * K) * sum(map(len, asks))
    return Contest(ours, None, peers(device, pykdtree=by_tree), moved, size=Size.points(pos))


def stock_fps(pos: Tensor, count: int) -> Tensor:
    """On all whole items at once."""
    gaps, rows = torch.full_like(pos[..., 0], torch.inf), torch.arange(len(pos), device=pos.device)
    picks = [torch.zeros_like(rows)]
    while len(picks) < count:
        gaps = gaps.minimum((pos - pos[rows, picks[-1], None]).square().sum(2))
        picks.append(gaps.argmax(1))
    return torch.stack(picks, 1)


@case(budget=Budget(launches=31, waits=4, bytes_per_element=130, serial=160_000))
def fps(n: int, shape: str, device: str) -> Contest:
    pos, batch, items = items_of(n, shape, device)
    size = len(items[0])
    whole, count = len(pos) // size * size, -(-size // 16)
    pos, batch, stacked = pos[:whole], batch[:whole], pos[:whole].view(-1, size, 3)
    others = peers(
        device,
        torch_cluster=lambda peer: peer.fps(pos, batch, 1 / 16, False).numel(),
        fpsample=lambda peer: sum(
            len(peer.bucket_fps_kdline_sampling(x.numpy(), count, 3 if size < ITEM else 5))
            for x in stacked
        ),
    )
    return Contest(
        lambda: ns.fps(pos, batch, 1 / 16, False).numel(),
        lambda: stock_fps(stacked, count).numel(),
        others,
        21 * whole,
        size=Size.points(pos),
    )


@case()
def loader_pyg(n: int, shape: str, device: str) -> Contest:
    """Four batches of 1,024 seeds, with 64 features to a node."""
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    edges, nodes = workloads.graph(n, device)
    data = Data(torch.rand(nodes, 64, device=device), edges, y=torch.arange(nodes, device=device))
    seeds, fanouts = ns.random_subset(nodes, 4096, 0, device), [15, 10, 5]
    colptr, row, order = ns.to_csc(edges, nodes)
    loader = functools.cache(lambda kind: kind(data, fanouts, seeds, batch_size=1024))

    def epoch(kind: type) -> int:
        return sum(batch.num_nodes for batch in loader(kind))

    def stock_batch(own: Tensor) -> int:
        picked = order[baseline.neighbor_sample(colptr, row, own, fanouts, None)]
        return len(data.x[edges[:, picked].unique(return_inverse=True)[0]])

    return Contest(
        lambda: epoch(ns.pyg.NeighborLoader),
        lambda: sum(map(stock_batch, seeds.split(1024))),
        peers(device, pyg_lib=lambda _: epoch(NeighborLoader)),
        700 * epoch(ns.pyg.NeighborLoader),
        0.1,
        size=Size.edges(edges),
    )
