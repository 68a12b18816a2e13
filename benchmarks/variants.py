"""Operators whose kernels a case covers already, so that they need no CUDA budget of their own."""

import functools
from typing import Any

import torch

import torch_nagsample as ns

from . import baseline, workloads
from .cases import Cases, Contest, case, peers
from .search import REACH, K, items_of, tree_of
from .workloads import VOXEL

VARIANTS: Cases = {}
variant = functools.partial(case, into=VARIANTS)


@variant()
def voxelize(n: int, shape: str, device: str) -> Contest:
    pos = workloads.cloud(n, shape, device).pos
    return Contest(
        lambda: ns.voxelize(pos, VOXEL)[0], lambda: baseline.voxelize(pos, VOXEL), {}, 26 * n
    )


@variant()
def voxel_grid(n: int, shape: str, device: str) -> Contest:
    pos, batch = workloads.cloud(n, shape, device).pos, torch.arange(n, device=device) * 4 // n
    has_pyg = peers(device, torch_cluster=id)
    by_pyg = peers(device, torch_geometric=lambda peer: peer.nn.voxel_grid(pos, VOXEL, batch))
    return Contest(
        lambda: ns.voxel_grid(pos, VOXEL, batch), None, by_pyg if has_pyg else {}, 28 * n
    )


@variant()
def gather_rows(n: int, shape: str, device: str) -> Contest:
    cloud, idx = workloads.cloud(n, shape, device), ns.random_subset(n, n // 2, 0, device)
    tables = [cloud.pos, cloud.rgb, cloud.y]
    return Contest(
        lambda: ns.gather_rows(tables, idx)[-1],
        lambda: [table.index_select(0, idx) for table in tables][-1],
        {},
        36 * n,
    )


def searching(n: int, shape: str, device: str, name: str, k: int, arguments: Any) -> Contest:
    """`arguments` are made of the cloud and a quarter of it. pykdtree does the search alone."""
    pos, batch, items = items_of(n, shape, device)
    given = arguments(pos, batch, pos[::4].contiguous(), batch[::4].contiguous())
    step = 1 if name == "knn_graph" else 4

    def by_trees(package: Any) -> int:
        extra = step == 1
        found = (tree_of(package, x[::step]).query(x.numpy(), k + extra)[1] for x in items)
        return sum(index.size for index in found) - extra * len(pos)

    def by(library: Any) -> int:
        return getattr(library, name)(*given).shape[-1]

    others = peers(device, torch_cluster=by, pykdtree=by_trees)
    return Contest(lambda: by(ns), None, others, (20 + 16 * k) * len(pos), 0.01)


@variant()
def knn(n: int, shape: str, device: str) -> Contest:
    return searching(n, shape, device, "knn", 3, lambda x, a, y, b: (y, x, 3, b, a))


@variant()
def knn_graph(n: int, shape: str, device: str) -> Contest:
    return searching(n, shape, device, "knn_graph", K, lambda x, a, y, b: (x, K, a))


@variant()
def nearest(n: int, shape: str, device: str) -> Contest:
    return searching(n, shape, device, "nearest", 1, lambda x, a, y, b: (x, y, a, b))


@variant()
def radius_graph(n: int, shape: str, device: str) -> Contest:
    pos, batch, _ = items_of(n, shape, device)

    def by(library: Any) -> int:
        return library.radius_graph(pos, REACH, batch, False, 1000).shape[1]

    moved = 20 * len(pos) + 16 * by(ns)
    return Contest(lambda: by(ns), None, peers(device, torch_cluster=by), moved)


@variant()
def knn_interpolate(n: int, shape: str, device: str) -> Contest:
    pos, batch, _ = items_of(n, shape, device)
    centres, own = pos[::4].contiguous(), batch[::4].contiguous()
    given = torch.rand(len(centres), 32, device=device), centres, pos, own, batch
    has_pyg = peers(device, torch_cluster=id)
    by_pyg = peers(device, torch_geometric=lambda peer: peer.nn.knn_interpolate(*given).sum())
    return Contest(
        lambda: ns.knn_interpolate(*given).sum(), None, by_pyg if has_pyg else {}, 185 * len(pos)
    )
