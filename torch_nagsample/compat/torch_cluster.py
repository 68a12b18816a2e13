"""All the functions of torch_cluster 1.6.3, under its names."""

from torch import Tensor

from ..ops._arguments import check_types
from ..ops.graph import graclus_cluster, random_walk, torch_cluster_sampler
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


@check_types
def neighbor_sampler(
    start: Tensor, rowptr: Tensor, size: float | int, seed: int | None = None
) -> Tensor:
    """Draws some edges of each node uniformly, and after `torch.manual_seed` as torch_cluster does.

    A node that keeps at least 70% of its edges gets torch_cluster's edges, in the same order. For
    other nodes torch_cluster calls C's `rand`, which no seed of PyTorch repeats. Here they repeat
    too. A call leaves PyTorch's CPU generator as torch_cluster does, unless only such nodes have
    more than one edge. It then takes one seed from it.

    Args:
        start: `[starts]` of integers, the nodes. A repeated node draws anew.
        rowptr: `[nodes + 1]` of integers. Node `v` has the edges from `rowptr[v]` up to
            `rowptr[v + 1]`.
        size: Up to and including 1, the share of its edges that each node draws, rounded up. Above
            1, the most edges that it draws, rounded down.
        seed: If given, the result is that of `torch_nagsample.neighbor_sampler` with this seed.

    Returns:
        `[drawn]` of int64, the edges' positions, start by start. Each start's are in a random
        order, or with `seed` ascending.

    >>> from torch_nagsample.compat import torch_cluster
    >>> _ = torch.manual_seed(0)
    >>> torch_cluster.neighbor_sampler(torch.tensor([1, 0]), torch.tensor([0, 2, 5]), size=3)
    tensor([4, 2, 3, 1, 0])
    """
    return torch_cluster_sampler(start, rowptr, size, seed)
