"""Whole jobs, each beside the same job done with other packages."""

import atexit
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import torch_nagsample as ns
from torch_nagsample import transforms as T

from . import baseline, loaders, model, search
from .cases import Contest, Size, nag_bytes, needing, peers
from .preprocessing import Solver, other_solvers

SHAPES = ["linearity", "planarity", "scattering", "verticality"]
CLOUD_POINTS = 8192


class Job(NamedTuple):
    build: Callable[[int], Contest]
    size: int


def superpoint_steps() -> list[T.Transform]:
    """Voxels, 25 neighbours, their shapes, a graph and one level of segments."""
    return [
        T.GridSampling3D(0.1),
        T.KNN(25, 10),
        T.PointFeatures(SHAPES, k_min=1),
        T.AdjacencyGraph(10, 1),
        T.AddKeysTo(SHAPES),
        T.SuperpointPartition(0.1, 0.1, 10),
    ]


def scan_to_superpoints(n: int) -> Contest:
    cloud, steps = ns.Data(pos=ns.example_scene(n).pos), T.Compose(superpoint_steps())

    def as_spt_does(solve: Solver) -> int:
        import pgeof

        pos = baseline.reduce(cloud.pos, baseline.voxelize(cloud.pos, 0.1), "mean")
        index, squares = pgeof.knn_search(pos.numpy(), pos.numpy(), 26)
        pointers = np.arange(0, index.size + 1, 26, dtype=np.uint32)
        shapes = torch.tensor(pgeof.compute_features(pos.numpy(), index.ravel(), pointers)[:, :4])
        x = torch.cat([(pos - pos.mean(0)) * 0.1**0.5, shapes * torch.tensor([1, 1, 1, 2])], 1)
        ends = torch.arange(len(pos)).repeat_interleave(10)
        others, lengths = torch.tensor(index[:, 1:11].astype(int)).ravel(), squares[:, 1:11].ravel()
        pairs = ends.minimum(others) * len(pos) + ends.maximum(others)
        pairs, repeats = pairs.unique(return_inverse=True)
        weights = torch.tensor(1 / (1 + lengths / lengths.mean()))
        weights = baseline.reduce(weights[:, None], repeats, "mean")[:, 0]
        edges = torch.stack([pairs // len(pos), pairs % len(pos)])
        return int(solve(x, edges, weights).max()) + 1

    others = needing("pgeof", other_solvers("cpu", as_spt_does))
    moved = cloud.pos.nbytes + nag_bytes(steps(cloud))
    return Contest(
        lambda: steps(cloud).num_points[1],
        None,
        others,
        moved,
        0.3,
        size=Size.points(cloud.pos),
        note="The peer is named after its solver, which follows PyTorch and pgeof. The solvers "
        "differ, and the note on `partition` compares their energies. The counts of segments are: "
        "{results}.",
    )


def point_network_batch(n: int) -> Contest:
    """The centres, balls and interpolation neighbours of a PointNet++ with two stages."""
    town = ns.example_scene(8 * n).pos
    size = min(n, CLOUD_POINTS)
    crops = ns.nearest_neighbors(town, size, town[ns.fps(town, count=n // size, seed=0)])[0]
    points = town[crops[:, torch.randperm(size)].ravel()]
    items, radii = torch.arange(len(points)) // size, (1.0, 2.0)

    def by_operators(library: Any) -> int:
        pos, batch, pairs = points, items, 0
        for r in radii:
            picks = library.fps(pos, batch, 0.25, False)
            centres, own = pos[picks], batch[picks]
            pairs += library.radius(pos, centres, r, batch, own, 32).shape[1]
            pairs += library.knn(centres, pos, 3, own, batch).shape[1]
            pos, batch = centres, own
        return pairs

    def by_trees(fpsample: Any) -> int:
        from pykdtree.kdtree import KDTree

        pairs = 0
        for pos in points.view(-1, size, 3).numpy():
            for r in radii:
                centres = pos[fpsample.bucket_fps_kdline_sampling(pos, len(pos) // 4, 5)]
                pairs += np.isfinite(KDTree(pos).query(centres, 32, 0, r)[0]).sum()
                pairs += KDTree(centres).query(pos, 3)[1].size
                pos = centres
        return pairs

    others = peers("cpu", torch_cluster=by_operators, fpsample=by_trees)
    moved = 20 * len(points) + 16 * by_operators(ns)
    return Contest(
        lambda: by_operators(ns),
        None,
        others,
        moved,
        0.03,
        size=Size.points(points),
        note="fpsample picks the centres, and pykdtree searches.",
    )


@functools.cache
def _scratch() -> Path:
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    return Path(folder.name)


def laz_to_labelled_laz(n: int) -> Contest:
    """Reads a file, labels its voxels by their heights, and writes their points' labels back."""
    source, target = _scratch() / "town.laz", _scratch() / "labelled.laz"
    ns.write_cloud(source, ns.example_scene(n))

    def ours() -> Tensor:
        cloud = ns.read_cloud(source, keys=[])
        voxel = ns.voxelize(cloud.pos, 0.3)[0]
        labels = (ns.aggregate(cloud.pos[:, 2] + cloud.pos_offset[2], voxel) > 3).long()[voxel]
        ns.write_labels(source, target, labels)
        return labels.sum()

    def by_laspy(laspy: Any) -> Tensor:
        backends = laspy.LazBackend
        codec = backends.LazrsParallel if torch.get_num_threads() > 1 else backends.Lazrs
        file = laspy.read(source, laz_backend=codec)
        pos = torch.tensor(file.xyz)
        voxel = baseline.voxelize(pos, 0.3)
        labels = (baseline.reduce(pos[:, 2:], voxel, "mean")[:, 0] > 3).long()[voxel]
        file.classification = labels.numpy()
        file.write(target, laz_backend=codec)
        return labels.sum()

    return Contest(
        ours,
        None,
        peers("cpu", laspy=by_laspy),
        2 * source.stat().st_size,
        0.01,
        size=Size(n, "points"),
    )


JOBS = {
    "scan_to_superpoints": Job(scan_to_superpoints, 200_000),
    "training_step": Job(lambda n: model.training_step(n, "scan", "cpu"), 100_000),
    "point_network_batch": Job(point_network_batch, 16 * CLOUD_POINTS),
    "graph_loader": Job(lambda n: search.loader_pyg(n, "scan", "cpu"), 10_000_000),
    "loader_in_worker": Job(loaders.in_worker, 10_000_000),
    "typed_loader": Job(loaders.typed, 10_000_000),
    "temporal_loader": Job(loaders.temporal, 10_000_000),
    "link_loader": Job(loaders.links, 10_000_000),
    "laz_to_labelled_laz": Job(laz_to_labelled_laz, 2_000_000),
}
