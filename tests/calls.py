"""One valid call of every operator in `torch.ops.nagsample`, for the tests that hold for all."""

import numpy as np
import torch
from inputs import device, ints, nag, t


def select_arguments(scene):
    absent = ints([])
    return (
        scene.num_points,
        [absent if level.super_index is None else level.super_index for level in scene],
        [level.sub.pointers for level in scene],
        [level.sub.points for level in scene],
        [absent if level.edge_index is None else level.edge_index for level in scene],
    )


def calls(n=100):
    """By default, the values of the indices fit every integer type."""
    rng = np.random.default_rng(0)

    def below(limit, *shape):
        return t(rng.integers(limit, size=shape or n))

    pos, size = t(rng.random((n, 3))).float(), t([0.2, 0.2, 0.2])
    index, edges = below(n // 4), below(n, 2, n)
    pointers = torch.arange(0, n + 1, 4)
    weights, batch = t(rng.random(n)).float(), below(2).sort().values
    scene = nag(rng, (n, n // 4, n // 20))
    offsets, ends = torch.cat([pos, -pos, weights[:, None]], 1), [pos, pos.flip(1), *[weights] * 4]
    axes = pos.T.contiguous()
    return {
        "grid_cluster": (pos, size),
        "voxel_grid": (pos, size, batch),
        "voxelize": (pos, size, batch),
        "_reduce_voxels": (pos, [0.2], batch, "floor", [pos, weights], ["mean", "max"]),
        "consecutive_cluster": (index,),
        "_consecutive_below": (index, n // 4),
        "group_by": (index,),
        "_group_by": (index, n // 4, False),
        "aggregate": (pos, index),
        "_aggregate_each": ([pos, weights, pos], index, ["mean", "max", "last"], n // 4, False),
        "_first_holders": (pos.round(), index, pos[: n // 4].round()),
        "histogram": (below(5), index, 5),
        "instance_overlaps": (index, below(3), below(9), below(4)),
        "_unit_rows": (pos, pos.flip(0)),
        "sparse_sample": (index, 3, 1, torch.arange(0, n, 2), 7),
        "_sample_segments": (index, torch.arange(n // 4), 3, 1, None, 7),
        "_sample_counts": (index, 8, 2),
        "random_subset": (n, n // 3, 7, device()),
        "weighted_sample": (weights, n // 3, 7),
        "_node_weights": (index, below(9), False),
        "_random_bits": (n, 7, device()),
        "_add_noise": (pos, 1.0, 2.0, 7),
        "_move_vectors": ([pos], [pos], [offsets], [0, 1], rng.random(18).tolist()),
        "_edge_features": (
            edges,
            offsets,
            ends,
            ends,
            [n, n],
            [*range(12)],
            "legacy",
            index,
            0,
            False,
        ),
        "_stretch_colors": (pos, 0.5),
        "_join_columns": ([pos, weights],),
        "_describe_shapes": (pos, below(n, n, 6), None, True, 3, 2, 4),
        "_log_or_power": (pos.double(), 0.5),
        "_count_on_planes": (axes, pos[:9], 0.2),
        "_segment_anchors": (axes, pointers, edges // 4, pos[::4], 3),
        "_subedge_offsets": (
            pos.T,
            pointers,
            edges // 4,
            edges,
            0.5,
            3,
            0.5,
            True,
            True,
            True,
            False,
        ),
        "terrain": (pos * t([n**0.5 / 4, n**0.5 / 4, 4]), 0.2, 2.0, 50.0),
        "partition": (
            pos[: n // 8],
            edges[:, : n // 4] // 8 % (n // 8),
            0.1,
            weights[: n // 4],
            None,
            2,
        ),
        "k_hop_subgraph": (below(n, 3), 2, edges, True),
        "radius_nodes": (pos, below(n, 3), 0.4, batch, 5),
        "nearest_neighbors": (pos, 3, pos[: n // 8].flip(1), 0.4, batch, batch[::8][: n // 8]),
        "knn": (pos, pos[: n // 8].flip(1), 3),
        "knn_graph": (pos[: n // 2], 2, batch[::2], True),
        "nearest": (pos[: n // 8].flip(1), pos),
        "radius": (pos, pos[: n // 8].flip(1), 2 * n**-0.4, None, None, 4),
        "radius_graph": (pos[: n // 2], 2 * n**-0.4, batch[::2], False, 4),
        "fps": (pos[: n // 2], batch[::2], t([0.05, 0.1]), False),
        "to_csc": (edges,),
        "neighbor_sample": (
            pointers,
            below(n // 4),
            below(n // 4, 3),
            [2, 3],
            weights,
            None,
            None,
            False,
            None,
            7,
        ),
        "edges_to_keep": (*below(n // 4, 2, n), *below(n // 4, 2, n // 2)),
        "nag_select": (1, t(rng.permutation(n // 4)[: n // 8]), *select_arguments(scene)),
        "gather_rows": ([pos, weights], index),
        "_gather_segments": (pointers, n, below(n // 4, n // 4)),
        "_segment_owners": (pointers, n, False),
        "_gather_rows": ([pos, weights], index, False),
        "_nag_select_each": (1, [t([3, 1]), t([1, 0, 2])], *select_arguments(scene)),
    }


NAMES = list(calls())
PUBLIC = [name for name in NAMES if not name.startswith("_")]
POOLED = ["_pooled_zeros", "_pooled_cast", "_pooled_cat"]
RANDOM = ["sparse_sample", "random_subset", "weighted_sample", "neighbor_sample"]


def operator(name):
    return getattr(torch.ops.nagsample, name)
