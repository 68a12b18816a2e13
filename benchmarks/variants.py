"""Operators whose kernels a case covers already, so that they need no CUDA budget of their own."""

import functools
import itertools
from typing import Any

import torch

import torch_nagsample as ns
from torch_nagsample import transforms as T
from torch_nagsample.compat import torch_scatter

from . import baseline, workloads
from .cases import Case, Cases, Contest, Size, case, needing, peers, voxel_ids
from .preprocessing import ENERGIES, cut_pursuit, town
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
    by_pyg = peers(device, torch_geometric=lambda peer: peer.nn.voxel_grid(pos, VOXEL, batch))
    return Contest(
        lambda: ns.voxel_grid(pos, VOXEL, batch),
        None,
        needing("torch_cluster", by_pyg),
        28 * n,
        size=Size.points(pos),
    )


@variant("scan", "shuffled")
def voxel_means(n: int, shape: str, device: str) -> Contest:
    """Of the positions alone, as small_gicp has no colours."""
    data, sample = ns.Data(pos=workloads.cloud(n, shape, device).pos), T.GridSampling3D(VOXEL)
    # Its voxels have their corners where ours have their centres.
    cloud = functools.cache(lambda peer: peer.PointCloud(data.pos.double().numpy() + VOXEL / 2))

    def by_gicp(package: Any) -> int:
        return package.voxelgrid_sampling(cloud(package), VOXEL, torch.get_num_threads()).size()

    return Contest(
        lambda: sample(data).num_nodes,
        lambda: len(baseline.reduce(data.pos, baseline.voxelize(data.pos, VOXEL), "mean")),
        peers(device, small_gicp=by_gicp),
        15 * n,
        0.01,
        size=Size.points(data.pos),
        note="small_gicp works in float64, on a cloud that is already in its own format.",
    )


@variant()
def normals(n: int, shape: str, device: str) -> Contest:
    """The tree, 20 neighbours and a normal for each point. Signs are free."""
    pos, steps = town(5 * n, device).pos, T.Compose([T.KNN(19, 1000), T.PointFeatures("normal")])

    def by_gicp(package: Any) -> Any:
        cloud, threads = package.PointCloud(pos.double().numpy()), torch.get_num_threads()
        package.estimate_normals(cloud, package.KdTree(cloud, threads), 20, threads)
        return cloud.normals()

    return Contest(
        lambda: steps(ns.Data(pos=pos)).normal,
        None,
        peers(device, small_gicp=by_gicp),
        24 * len(pos),
        0.005,
        size=Size.points(pos),
        note="small_gicp works in float64.",
        digest=lambda found: torch.as_tensor(found)[:, :3].abs().sum(0),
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
        lambda: by(ns),
        None,
        others,
        (20 + 16 * k) * len(pos),
        0.01,
        size=Size.points(pos),
        note="The trees only search, and make no list of edges.",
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
def knn_256_columns(n: int, shape: str, device: str) -> Contest:
    """Among features, where every pair is measured."""
    x = torch.randn(max(n // 256, 2 * K), 256, device=device)

    def by_faiss(faiss: Any) -> float:
        faiss.omp_set_num_threads(torch.get_num_threads())
        return faiss.knn(x.numpy(), x.numpy(), K + 1)[0].sum()

    return Contest(
        lambda: ns.nearest_neighbors(x, K)[1].sum(),
        lambda: torch.cdist(x, x).topk(K + 1, largest=False).values.square().sum(),
        peers(device, faiss=by_faiss),
        x.nbytes + 12 * K * len(x),
        size=Size.rows(x),
        note="The peers multiply matrices, which takes a third of the arithmetic but is not exact.",
    )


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
    by_pyg = peers(device, torch_geometric=lambda peer: peer.nn.knn_interpolate(*given).sum())
    return Contest(
        lambda: ns.knn_interpolate(*given).sum(),
        None,
        needing("torch_cluster", by_pyg),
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
        return energy(cut_pursuit(package, x, data.edge_index, weights, kl_start=3, K=4))

    return Contest(
        lambda: energy(ns.partition(x, data.edge_index, 1, weights, kl_start=3)),
        None,
        peers(device, pycut_pursuit=by_peer),
        x.nbytes + 20 * len(weights),
        0.3,
        size=Size.points(x),
        note=ENERGIES,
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
