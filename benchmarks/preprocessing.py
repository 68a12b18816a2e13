"""From a raw scan to superpoints, on a generated town of a fiftieth of the size."""

import functools
import importlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torch_nagsample as ns
from torch_nagsample import transforms as T

from . import baseline
from .cases import Budget, Contest, Size, case, nag_bytes, peers

SHAPES = ["linearity", "planarity", "scattering"]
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


def cut_pursuit(package: Any, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
    """With Superpoint Transformer's settings. The edges are sorted by source."""
    solve = importlib.import_module(f"{package.__name__}.cp_d0_dist").cp_d0_dist
    pointers = baseline.pointers_of(edges[0].bincount(minlength=len(x)))
    graph = (ends.numpy().astype(np.uint32) for ends in (pointers, edges[1]))
    options = {"min_comp_weight": 10, "cp_dif_tol": 1e-2, "cp_it_max": 15, "split_damp_ratio": 0.7}
    options |= {"verbose": False, "max_num_threads": torch.get_num_threads()}
    found = solve(x.shape[1], x.numpy().T, *graph, edge_weights=(0.1 * weights).numpy(), **options)
    return torch.tensor(found[0].astype(np.int64))


@case(budget=Budget(launches=150, waits=15, bytes_per_element=510, serial=44_000))
def partition(n: int, shape: str, device: str) -> Contest:
    """The contenders give their energies."""
    data = town(n, device, 7).to_trimmed()
    x = torch.cat([(data.pos - data.pos.mean(0)) * 0.1**0.5, data.x], 1)
    (sources, targets), weights = data.edge_index, data.edge_attr

    def energy(segments: Tensor) -> Tensor:
        cut = weights[segments[sources] != segments[targets]].sum()
        return (x - ns.aggregate(x, segments)[segments]).square().sum() + 0.1 * cut

    def by_peer(package: Any) -> Tensor:
        return energy(cut_pursuit(package, x, data.edge_index, weights))

    return Contest(
        lambda: energy(ns.partition(x, data.edge_index, 0.1, weights, min_size=10)),
        None,
        peers(device, pycut_pursuit=by_peer),
        x.nbytes + 20 * len(weights),
        0.3,
        size=Size.points(x),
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
