"""Operators whose kernels a case covers already, so that they need no CUDA budget of their own."""

import functools
import importlib
import itertools
from typing import Any

import numpy as np
import torch

import torch_nagsample as ns
from torch_nagsample.compat import torch_scatter

from . import baseline, workloads
from .cases import Case, Cases, Contest, Size, case, peers, voxel_ids
from .preprocessing import town
from .search import REACH, K, items_of, search_tree
from .workloads import VOXEL

VARIANTS: Cases = {}
variant = functools.partial(case, into=VARIANTS)


@variant()
def voxelize(n: int, shape: str, device: str) -> Contest:
    pos = workloads.cloud(n, shape, device).pos
    return Contest(
        lambda: ns.voxelize(pos, VOXEL)[0],
        lambda: baseline.voxelize(pos, VOXEL),
        {},
        26 * n,
        size=Size.points(pos),
    )


@variant()
def voxel_grid(n: int, shape: str, device: str) -> Contest:
    pos, batch = workloads.cloud(n, shape, device).pos, torch.arange(n, device=device) * 4 // n
    has_pyg = peers(device, torch_cluster=id)
    by_pyg = peers(device, torch_geometric=lambda peer: peer.nn.voxel_grid(pos, VOXEL, batch))
    return Contest(
        lambda: ns.voxel_grid(pos, VOXEL, batch),
        None,
        by_pyg if has_pyg else {},
        28 * n,
        size=Size.points(pos),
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
        size=Size.points(cloud.pos),
    )


def searching(n: int, shape: str, device: str, name: str, k: int, arguments: Any) -> Contest:
    """`arguments` are made of the cloud and a quarter of it. The trees only search."""
    pos, batch, items = items_of(n, shape, device)
    given = arguments(pos, batch, pos[::4].contiguous(), batch[::4].contiguous())
    step = 1 if name == "knn_graph" else 4

    def by_trees(package: Any) -> int:
        extra = step == 1
        found = (search_tree(package, x[::step].contiguous(), x, k + extra)[1] for x in items)
        return sum(index.size for index in found) - extra * len(pos)

    def by(library: Any) -> int:
        return getattr(library, name)(*given).shape[-1]

    others = peers(device, torch_cluster=by, pykdtree=by_trees, pynanoflann=by_trees)
    return Contest(
        lambda: by(ns), None, others, (20 + 16 * k) * len(pos), 0.01, size=Size.points(pos)
    )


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
    return Contest(
        lambda: by(ns), None, peers(device, torch_cluster=by), moved, size=Size.points(pos)
    )


@variant()
def knn_interpolate(n: int, shape: str, device: str) -> Contest:
    pos, batch, _ = items_of(n, shape, device)
    centres, own = pos[::4].contiguous(), batch[::4].contiguous()
    given = torch.rand(len(centres), 32, device=device), centres, pos, own, batch
    has_pyg = peers(device, torch_cluster=id)
    by_pyg = peers(device, torch_geometric=lambda peer: peer.nn.knn_interpolate(*given).sum())
    return Contest(
        lambda: ns.knn_interpolate(*given).sum(),
        None,
        by_pyg if has_pyg else {},
        185 * len(pos),
        size=Size.points(pos),
    )


@variant()
def partition_kl(n: int, shape: str, device: str) -> Contest:
    """Positions and noisy probabilities of the classes. The contenders give their energies."""
    data = town(n, device, 7).to_trimmed()
    (sources, targets), weights = data.edge_index, data.edge_attr
    truth = torch.nn.functional.one_hot(data.y.argmax(1), 8)
    pos, chances = (
        0.2 * (data.pos - data.pos.mean(0)),
        (4 * truth + torch.randn(truth.shape).to(device)).softmax(1),
    )
    x = torch.cat([pos, chances], 1)

    def energy(segments: torch.Tensor) -> torch.Tensor:
        means = ns.aggregate(x, segments)[segments]
        divergence = (chances * (chances / means[:, 3:]).log()).sum()
        cut = weights[segments[sources] != segments[targets]].sum()
        return (pos - means[:, :3]).square().sum() + divergence + cut

    def by_peer(package: Any) -> torch.Tensor:
        solve = importlib.import_module(f"{package.__name__}.cp_d0_dist").cp_d0_dist
        pointers = baseline.pointers_of(sources.bincount(minlength=len(x)))
        graph = (ends.numpy().astype(np.uint32) for ends in (pointers, targets))
        options = {"cp_dif_tol": 1e-2, "K": 4, "split_damp_ratio": 0.7, "verbose": False}
        options |= {"edge_weights": weights.numpy(), "max_num_threads": torch.get_num_threads()}
        found = solve(3, x.numpy().T, *graph, **options)
        return energy(torch.tensor(found[0].astype(np.int64)))

    return Contest(
        lambda: energy(ns.partition(x, data.edge_index, 1, weights, kl_start=3)),
        None,
        peers(device, pycut_pursuit=by_peer),
        x.nbytes + 20 * len(weights),
        0.3,
        size=Size.points(x),
    )


def scattering(
    how: str, dtype: torch.dtype, columns: int, n: int, shape: str, device: str
) -> Contest:
    """Forward and backward. Small integers have exact sums in every type."""
    index = voxel_ids(n // min(columns, 8), shape, device)
    src = torch.randint(8, (len(index), columns), device=device).to(dtype).requires_grad_()
    slopes = torch.rand(int(index.max()) + 1, columns, device=device).to(dtype)

    def train(result: torch.Tensor) -> torch.Tensor:
        torch.autograd.grad(result, src, slopes)
        return result.detach()

    def by(library: Any) -> torch.Tensor:
        return train(library.scatter(src, index, 0, reduce=how))

    return Contest(
        lambda: by(torch_scatter),
        lambda: train(baseline.reduce(src, index, how)),
        peers(device, torch_scatter=by),
        2 * (src.nbytes + slopes.nbytes + index.nbytes),
        0.01,
        size=Size.rows(src),
    )


def add_scattering(name: str, how: str, dtype: str, columns: int) -> None:
    build = functools.partial(scattering, how, getattr(torch, dtype), columns)
    VARIANTS[name] = Case(build, ("scan", "shuffled", "singletons"), None)


for how, dtype in itertools.product(["sum", "mean", "max"], ["float32", "float16", "bfloat16"]):
    add_scattering(f"scatter_{how}_{dtype}", how, dtype, 32)
add_scattering("scatter_one_column", "mean", "float16", 1)
