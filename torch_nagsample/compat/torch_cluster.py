"""All the functions of torch_cluster 1.6.3, under its names."""

from ..ops.graph import graclus_cluster, neighbor_sampler, random_walk
from ..ops.neighbors import fps, knn, knn_graph, nearest, radius, radius_graph
from ..ops.voxel import grid_cluster

__version__ = "1.6.3"  # The release of torch_cluster whose interface this is.

__all__ = [
    "fps",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "knn_graph",
    "nearest",
    "neighbor_sampler",
    "radius",
    "radius_graph",
    "random_walk",
]
