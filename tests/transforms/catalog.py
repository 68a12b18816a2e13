"""Every transform, with arguments that make it act, and a scene that all of them take.

Run under a release, it pickles the transforms that the release has:

    python tests/transforms/catalog.py tests/transforms/pickles/VERSION.pickle
"""

import pickle
import sys
from pathlib import Path

import torch

import torch_nagsample as ns
from torch_nagsample import transforms as T

SEEDS = {"k": 3, "by_size": True, "disjoint": True}
DROPOUT = {"p": 0.6, "key": "x", "to_mean": True}
ARGUMENTS = {
    "AddKeysTo": {"keys": "rgb", "to": "joined", "delete_after": False},
    "AdjacencyGraph": {"k": 3, "w": 1},
    "Cast": {"fp_dtype": "float64", "int_dtype": "int32"},
    "CenterPosition": {},
    "ColorAutoContrast": {"p": 1, "blend": 0.5},
    "ColorDrop": {"p": 1, "x_idx": 1},
    "ColorNormalize": {"mean": (0.1, 0.2, 0.3)},
    "ConnectIsolated": {"k": 2},
    "DataTo": {"device": "cpu"},
    "DataToNAG": {"i_level": 1},
    "DropoutColumns": DROPOUT,
    "DropoutRows": DROPOUT,
    "GridSampling3D": {
        "size": 3,
        "hist_key": "y",
        "hist_size": 4,
        "quantize_coords": True,
        "allow_negative_coords": False,
    },
    "GroundElevation": {"model": "knn", "k": 2, "z_threshold": 3},
    "KNN": {"k": 4, "r_max": 3},
    "NAGAddKeysTo": {"level": "1+", "keys": [["pos"], ["normal"]], "to": "joined"},
    "NAGAddSelfLoops": {},
    "NAGCast": {"fp_dtype": "float64"},
    "NAGColorAutoContrast": {"p": 1, "level": 0},
    "NAGColorDrop": {"p": 1},
    "NAGColorNormalize": {"std": (1, 2, 3)},
    "NAGDropoutColumns": DROPOUT | {"p": (0.9, 0.5, 0)},
    "NAGDropoutRows": DROPOUT,
    "NAGJitterKey": {"key": "pos", "sigma": (0.1, 0, 0.2)},
    "NAGRemoveKeys": {"level": 1, "keys": "normal"},
    "NAGRestrictSize": {"level": 1, "num_nodes": 9},
    "NAGSaveNodeIndex": {"key": "number"},
    "NAGSelectByKey": {"key": "is_low", "negation": True},
    "NAGSelectColumns": {"key": "x", "idx": [2, 0]},
    "NAGTo": {"device": "cpu"},
    "NAGToData": {},
    "NodeSize": {"low": 1},
    "OnTheFlyHorizontalEdgeFeatures": {"keys": ("angle_source", "mean_off")},
    "OnTheFlyInstanceGraph": {"radius": 2, "k_max": 5},
    "OnTheFlyVerticalEdgeFeatures": {"keys": "centroid_dir"},
    "PointFeatures": {"keys": ("planarity", "hsv", "density"), "k_min": 2},
    "QuantizePointCoordinates": {"size": 2},
    "RadiusHorizontalGraph": {"gap": (2, 5), "k_max": 6},
    "RandomAnisotropicScale": {"delta": 0.4},
    "RandomAxisFlip": {"axis": 1, "p": 1},
    "RandomTiltAndRotate": {"phi": 9},
    "RemoveKeys": {"keys": "rgb"},
    "RestrictSize": {"num_nodes": 50},
    "RoomPosition": {"elevation": True},
    "SampleEdges": {"n_min": 1, "n_max": 1},
    "SampleKHopSubgraphs": SEEDS | {"hops": 1},
    "SampleMetricTiling": {"size": 1000, "overlap": 1},
    "SampleRadiusSubgraphs": SEEDS | {"r": 5},
    "SampleRecursiveMainXYAxisTiling": {"x": 5, "steps": 3},
    "SampleSegments": {"ratio": 0.4, "by_size": True},
    "SampleSubNodes": {"high": 1, "low": -1, "n_max": 4, "n_min": 2, "mask": list(range(99))},
    "SampleXYTiling": {"x": 2, "y": 1, "tiling": 3},
    "SaveNodeIndex": {},
    "SegmentFeatures": {"n_max": 8, "mean_keys": "rgb", "std_keys": "x"},
    "SelectColumns": {"key": "x", "idx": 1},
    "Shuffle": {},
    "SuperpointPartition": {"regularization": (0.5, 2), "cutoff": 3},
}


def build(name, **changes):
    return getattr(T, name)(**ARGUMENTS[name] | changes)


def scene(seed=0):
    """Other seeds give another size, place, spread and range of colours."""
    generator, count = torch.Generator().manual_seed(seed), 300 + 70 * seed

    def uniform(*shape):
        return torch.rand(*shape, generator=generator)

    pos = uniform(count, 3) * torch.tensor([16, 12, 4]) * (1 + seed / 2) + 5 * seed
    points = ns.Data(pos=pos, rgb=uniform(count, 3) / (2 + seed), is_low=uniform(count) < 0.5)
    points.y, points.elevation = (uniform(count) * 4).long(), uniform(count, 1) + seed
    points.sub = ns.Cluster(torch.arange(count + 1), torch.arange(count).flip(0))
    nag = ns.NAG.from_grid(T.KNN(5, 9)(points), [4, 8])
    for level in nag:
        level.x, level.normal = uniform(level.num_nodes, 4) + seed, uniform(level.num_nodes, 3)
        if level.has_edges:
            level.edge_attr = uniform(level.num_edges, 7)
    return nag


def input_of(name, seed=0):
    nag = scene(seed)
    if name in ("ConnectIsolated", "SuperpointPartition"):
        return T.AdjacencyGraph(3, 1)(nag[0]).select(slice(200))
    if name == "NAGToData":
        return nag[:1]
    return nag if getattr(T, name)._IN_TYPE is ns.NAG else nag[0]


def seeded(step, data):
    torch.manual_seed(3)
    return step(data)


if __name__ == "__main__":
    steps = {name: build(name) for name in ARGUMENTS if hasattr(T, name)}
    Path(sys.argv[1]).write_bytes(pickle.dumps(steps))
