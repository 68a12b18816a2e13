"""Fast, repeatable sampling of point clouds, superpoint hierarchies and graphs for PyTorch."""

import sys as _sys

# `python -m` imports the package before it runs the command, whose --help must not wait for torch.
if _sys.argv[:1] == ["-m"] and _sys.orig_argv[-len(_sys.argv)] == __name__:
    from _nagsample_command.arguments import parse as _parse

    _parse(_sys.argv[1:])

# First, so that the C++ runtime in the process is the one of torch's environment. In conda, the
# system's older one would break other packages.
import torch as _torch

from . import _C, nn, survey, transforms
from . import pyg as pyg
from ._library import library_path
from .data import _movable, _transfer
from .data.csr import Cluster, InstanceData
from .data.data import Batch, Data
from .data.nag import NAG, NAGBatch, collate
from .graph.graphbolt import SampledSubgraph, exclude_edges
from .graph.mxnet import csr_neighbor_non_uniform_sample, csr_neighbor_uniform_sample
from .graph.paddle import graph_khop_sampler
from .graph.typed import TypedGraph, TypedSample
from .io.cloud import read_cloud, write_cloud, write_labels
from .io.scene import example_scene
from .ops._point_index import PointIndex
from .ops.attention import SortedEdges, graph_attention, sort_edges
from .ops.geometry import displace, terrain
from .ops.graph import (
    NeighborSample,
    edges_to_keep,
    graclus_cluster,
    k_hop_csc,
    k_hop_subgraph,
    neighbor_sample,
    neighbor_sampler,
    random_walk,
    to_csc,
)
from .ops.group import (
    aggregate,
    consecutive_cluster,
    group_by,
    histogram,
    instance_overlaps,
    sort_codes,
)
from .ops.neighbors import (
    fps,
    knn,
    knn_graph,
    knn_interpolate,
    nearest,
    nearest_neighbors,
    radius,
    radius_graph,
    radius_nodes,
)
from .ops.partition import partition
from .ops.sample import random_subset, sparse_sample, weighted_sample
from .ops.segment import graph_mlp, graph_norm, unit_sphere
from .ops.select import gather_rows, nag_select
from .ops.voxel import curve_codes, grid_cluster, voxel_grid, voxelize

__version__ = _C.version()
_transfer.register()
_torch.serialization.add_safe_globals(
    [Data, Batch, NAG, NAGBatch, Cluster, InstanceData, PointIndex, _movable.as_unsigned]
)

__all__ = [
    "NAG",
    "Batch",
    "Cluster",
    "Data",
    "InstanceData",
    "NAGBatch",
    "NeighborSample",
    "PointIndex",
    "SampledSubgraph",
    "SortedEdges",
    "TypedGraph",
    "TypedSample",
    "aggregate",
    "collate",
    "consecutive_cluster",
    "csr_neighbor_non_uniform_sample",
    "csr_neighbor_uniform_sample",
    "curve_codes",
    "displace",
    "edges_to_keep",
    "example_scene",
    "exclude_edges",
    "fps",
    "gather_rows",
    "graclus_cluster",
    "graph_attention",
    "graph_khop_sampler",
    "graph_mlp",
    "graph_norm",
    "grid_cluster",
    "group_by",
    "histogram",
    "instance_overlaps",
    "k_hop_csc",
    "k_hop_subgraph",
    "knn",
    "knn_graph",
    "knn_interpolate",
    "library_path",
    "nag_select",
    "nearest",
    "nearest_neighbors",
    "neighbor_sample",
    "neighbor_sampler",
    "nn",
    "partition",
    "radius",
    "radius_graph",
    "radius_nodes",
    "random_subset",
    "random_walk",
    "read_cloud",
    "sort_codes",
    "sort_edges",
    "sparse_sample",
    "survey",
    "terrain",
    "to_csc",
    "transforms",
    "unit_sphere",
    "voxel_grid",
    "voxelize",
    "weighted_sample",
    "write_cloud",
    "write_labels",
]
