"""Generated inputs of any size."""

import functools

import numpy as np
import torch
from torch import Tensor

import torch_nagsample as ns

VOXEL = 0.03
CLASSES = 14
ROOM = 5.0
# Each names the order and spread of the points, and so the groups that their voxels make.
SHAPES = ("scan", "shuffled", "outdoor", "one-group", "singletons")


def _floor(count: int, rng: np.random.Generator) -> np.ndarray:
    """Voxel centres of an undulating floor, scanned room by room and row by row."""
    side = round(ROOM / VOXEL)
    room, cell = np.divmod(np.arange(count), side * side)
    across = int(np.ceil(np.sqrt(room[-1] + 1)))
    x, y = room % across * side + cell % side, room // across * side + cell // side
    z = np.rint(8 + 8 * np.sin(x / 40 + rng.random()) * np.cos(y / 50))
    return np.stack([x, y, z], axis=1) * VOXEL


@functools.lru_cache(1)
def cloud(count: int, shape: str, device: str) -> ns.Data:
    """Four points to a voxel, but in the shapes "one-group" and "singletons"."""
    rng = np.random.default_rng(0)
    each = {"one-group": count, "singletons": 1}.get(shape, 4)
    centres = _floor(-(-count // each), rng)
    if shape == "outdoor":
        centres *= 8
    pos = np.repeat(centres, each, axis=0)[:count] + (rng.random((count, 3)) - 0.5) * VOXEL * 0.8
    if shape in ("shuffled", "singletons"):
        pos = pos[rng.permutation(count)]
    rgb, y = rng.random((count, 3), np.float32), rng.integers(CLASSES, size=count)
    return ns.Data(pos=torch.tensor(pos).float(), rgb=torch.tensor(rgb), y=torch.tensor(y)).to(
        device
    )


@functools.lru_cache(1)
def scene(count: int, shape: str, device: str) -> ns.NAG:
    """Four levels with about 35 points to a segment, and 170 bytes of attributes to a point."""
    rng = np.random.default_rng(0)
    pos = _floor(count, rng)
    pos = pos[rng.permutation(count)] if shape == "shuffled" else pos
    labels = torch.nn.functional.one_hot(torch.tensor(rng.integers(CLASSES, size=count)), CLASSES)
    points = ns.Data(
        pos=torch.tensor(pos).float(), y=labels, rgb=torch.zeros(count, 3, dtype=torch.uint8)
    )
    for feature in ("elevation", "linearity", "planarity", "scattering", "verticality"):
        points[feature] = torch.rand(count, 1)
    nag = ns.NAG.from_grid(points, [6.5 * VOXEL, 10 * VOXEL, 18 * VOXEL])
    for i in (1, 2, 3):
        nag[i].edge_attr = torch.rand(nag[i].num_edges, 7)
    return nag.to(device)


@functools.lru_cache(1)
def graph(edges: int, device: str) -> tuple[Tensor, int]:
    """`(edge_index, nodes)`, with 20 edges to a node, degree exponent 2.5 and shuffled ids."""
    rng, nodes = np.random.default_rng(0), edges // 20
    ranks = (1 + rng.random((2, edges)) * (np.cbrt(nodes + 1) - 1)) ** 3
    ends = rng.permutation(nodes)[np.minimum(ranks.astype(np.int64), nodes) - 1]
    return torch.tensor(ends, device=device), nodes
