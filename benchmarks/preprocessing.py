"""From a raw scan to superpoints, on a generated town of a fiftieth of the size."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torch_nagsample as ns
from torch_nagsample import transforms as T

from . import baseline
from .cases import Budget, Contest, Size, Work, case, nag_bytes, needing, peers

Solver = Callable[[Tensor, Tensor, Tensor], Tensor]  # From x, edges and weights to segments.
SHAPES = ["linearity", "planarity", "scattering"]
ENERGIES = "The solvers reach different energies, and lower is better: {results}."
GRAPH = {"k_max": 30, "gap": [5, 30, 30], "se_ratio": 0.3, "margin": 0.5}
# Superpoint Transformer's list for DALES.
STEPS: list[tuple[str, dict[str, Any]]] = [
    ("GridSampling3D", {"size": 0.1, "hist_key": "y", "hist_size": 6}),
    ("KNN", {"k": 25, "r_max": 10}),
    ("PointFeatures", {"keys": [*SHAPES, "verticality"], "k_min": 1}),
    ("GroundElevation", {"z_threshold": 5, "model": "ransac", "scale": 20}),
    ("AdjacencyGraph", {"k": 10, "w": 1}),
    ("ConnectIsolated", {"k": 1}),
    ("AddKeysTo", {"keys": [*SHAPES, "elevation"], "delete_after": False}),
    (
        "CutPursuitPartition",
        {
            "regularization": [0.1, 0.2, 0.3],
            "spatial_weight": [0.1, 0.01, 0.001],
            "cutoff": [10, 30, 100],
            "k_adjacency": 10,
            "iterations": 15,
        },
    ),
    ("SegmentFeatures", {"n_min": 32, "n_max": 128, "mean_keys": [], "std_keys": []}),
    ("RadiusHorizontalGraph", GRAPH),
]


@functools.lru_cache(4)
def town(n: int, device: str, steps: int = 0) -> Any:
    """After so many of the steps."""
    return our_list(steps)(ns.example_scene(max(n // 50, 2000)).to(device))


def our_list(steps: int) -> T.Compose:
    return T.Compose.from_config({"transform": name, "params": own} for name, own in STEPS[:steps])


@case(budget=Budget(launches=2, waits=1, bytes_per_element=63, serial=3700))
def point_shapes(n: int, shape: str, device: str) -> Contest:
    data, describe = town(n, device, 2), T.PointFeatures("length", k_min=1)
    own = torch.arange(data.num_nodes, device=device)[:, None]
    index = torch.cat([own, data.neighbor_index], 1)

    def stock() -> Tensor:
        shares = (index >= 0)[..., None] / (index >= 0).sum(1)[:, None, None]
        around = data.pos[index] - data.pos[:, None]
        around = around - (around * shares).sum(1, True)
        return torch.linalg.eigh(around.mT @ (around * shares))[0][:, 2].sqrt().sum()

    return Contest(
        lambda: describe(data).length.sum(),
        stock,
        {},
        256 * data.num_nodes,
        size=Size.points(data.pos),
    )


@case(budget=Budget(launches=115, waits=1, bytes_per_element=39, serial=57_000))
def terrain(n: int, shape: str, device: str) -> Contest:
    """`python -m benchmarks.terrain` times it beside PDAL."""
    pos = town(n, device).pos
    return Contest(
        lambda: ns.terrain(pos)[0],
        None,
        {},
        pos.nbytes + ns.terrain(pos)[0].nbytes,
        size=Size.points(pos),
    )


def cut_pursuit(
    package: Any,
    x: Tensor,
    edges: Tensor,
    weights: Tensor,
    kl_start: int | None = None,
    **options: Any,
) -> Tensor:
    """With the settings that Superpoint Transformer never varies. Edges are sorted by source."""
    solve = importlib.import_module(f"{package.__name__}.cp_d0_dist").cp_d0_dist
    pointers = baseline.pointers_of(edges[0].bincount(minlength=len(x)))
    graph = (ends.numpy().astype(np.uint32) for ends in (pointers, edges[1]))
    options |= {"cp_dif_tol": 1e-2, "split_damp_ratio": 0.7, "edge_weights": weights.numpy()}
    options |= {"verbose": False, "max_num_threads": torch.get_num_threads()}
    found = solve(kl_start or x.shape[1], x.numpy().T, *graph, **options)
    return torch.tensor(found[0].astype(np.int64))


def other_solvers(device: str, use: Callable[[Solver], Any]) -> dict[str, Work]:
    """The peers of `partition` with a regularization of 0.1 and segments of 10 nodes or more."""

    def by_cuts(package: Any, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        return cut_pursuit(package, x, edges, 0.1 * weights, min_comp_weight=10, cp_it_max=15)

    def by_merges(package: Any, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        sizes = edges.new_ones(len(x))
        return package.merge_components_by_contour_prior(x, sizes, edges, weights, 0.1, 10)[0]

    cuts = peers(device, pycut_pursuit=lambda peer: use(functools.partial(by_cuts, peer)))
    merges = peers(
        device, torch_graph_components=lambda peer: use(functools.partial(by_merges, peer))
    )
    return cuts | needing("torch_scatter", merges)


@case(budget=Budget(launches=150, waits=15, bytes_per_element=510, serial=44_000))
def partition(n: int, shape: str, device: str) -> Contest:
    """The contenders give their energies."""
    data = town(n, device, 7).to_trimmed()
    x = torch.cat([(data.pos - data.pos.mean(0)) * 0.1**0.5, data.x], 1)
    (sources, targets), weights = data.edge_index, data.edge_attr

    def energy(segments: Tensor) -> Tensor:
        cut = weights[segments[sources] != segments[targets]].sum()
        return (x - ns.aggregate(x, segments)[segments]).square().sum() + 0.1 * cut

    return Contest(
        lambda: energy(ns.partition(x, data.edge_index, 0.1, weights, min_size=10)),
        None,
        other_solvers(device, lambda solve: energy(solve(x, data.edge_index, weights))),
        x.nbytes + 20 * len(weights),
        0.3,
        size=Size.points(x),
        note="torch_graph_components is the greedy solver of EZ-SP. " + ENERGIES,
    )


@case(budget=Budget(launches=240, waits=58, bytes_per_element=170, serial=130_000))
def segment_graph(n: int, shape: str, device: str) -> Contest:
    nag, link = town(n, device, 8), T.RadiusHorizontalGraph(**GRAPH, legacy=True)
    return Contest(
        lambda: link(nag)[1].edge_attr,
        None,
        {},
        20 * nag[0].num_nodes + 44 * link(nag)[1].num_edges,
        size=Size.points(nag[0].pos),
    )


@case(budget=Budget(launches=1100, waits=183, bytes_per_element=1100, serial=440_000))
def preprocessing(n: int, shape: str, device: str) -> Contest:
    """`python -m benchmarks.spt` times it beside Superpoint Transformer."""
    cloud, steps = town(n, device), our_list(len(STEPS))
    return Contest(
        lambda: steps(cloud).num_points[1],
        None,
        {},
        nag_bytes(steps(cloud)),
        size=Size.points(cloud.pos),
    )
