"""Fast, repeatable sampling of point clouds, superpoint hierarchies and graphs for PyTorch."""

from . import _C, transforms
from ._library import library_path
from .data.batch import Batch
from .data.csr import Cluster, InstanceData
from .data.data import Data
from .data.nag import NAG, NAGBatch, collate
from .io.cloud import read_cloud
from .ops.group import aggregate, consecutive_cluster, group_by, histogram, instance_overlaps
from .ops.neighborhood import k_hop_subgraph, radius_nodes
from .ops.sample import random_subset, sparse_sample, weighted_sample
from .ops.select import gather_rows, nag_select
from .ops.voxel import grid_cluster, voxel_grid, voxelize

__version__ = _C.version()

__all__ = [
    "NAG",
    "Batch",
    "Cluster",
    "Data",
    "InstanceData",
    "NAGBatch",
    "aggregate",
    "collate",
    "consecutive_cluster",
    "gather_rows",
    "grid_cluster",
    "group_by",
    "histogram",
    "instance_overlaps",
    "k_hop_subgraph",
    "library_path",
    "nag_select",
    "radius_nodes",
    "random_subset",
    "read_cloud",
    "sparse_sample",
    "transforms",
    "voxel_grid",
    "voxelize",
    "weighted_sample",
]
