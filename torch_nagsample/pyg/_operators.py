"""The operators of pyg-lib that PyG's layers call, on our kernels.

They take CSR pointers where ours take batch vectors. PyTorch leaves out the trailing arguments that
have their default values, so each function repeats those of its schema.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..ops import graph, neighbors, voxel
from ..ops.select import segment_owners


def _owners(ptr: Tensor | None, rows: Tensor) -> Tensor | None:
    return None if ptr is None else segment_owners(ptr, rows.size(0), False)


def _batches(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """Without `ptr_x` there are no items, as in pyg-lib. Without `ptr_y`, `y` is in the first."""
    if ptr_x is None:
        return None, None
    batch_x = _owners(ptr_x, x)
    if ptr_y is None:
        return batch_x, y.new_zeros(y.size(0), dtype=torch.long)
    return batch_x, batch_x if y is x and ptr_y is ptr_x else _owners(ptr_y, y)


def knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return neighbors.knn(x, y, k, *_batches(x, y, ptr_x, ptr_y), cosine)


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    if not ignore_same_index:
        return neighbors.radius(x, y, r, *_batches(x, y, ptr_x, ptr_y), max_num_neighbors)
    if y is not x or ptr_y is not ptr_x:
        raise ValueError(
            "ignore_same_index is served only where y is x and ptr_y is ptr_x, as in radius_graph"
        )
    batch = _owners(ptr_x, x)
    return neighbors.radius_graph(x, r, batch, False, max_num_neighbors, "target_to_source")


def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    return neighbors.fps(src, None, ratio, random_start, ptr=ptr)


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    return neighbors.nearest(x, y, *_batches(x, y, ptr_x, ptr_y))


def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    row = segment_owners(rowptr, col.size(0), False)
    return graph.graclus_cluster(row, col, weight, rowptr.size(0) - 1)


_PAIR = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"

# By its name in `torch.ops.pyg`, each operator's function and pyg-lib's schema for its arguments.
OPERATORS: dict[str, tuple[Callable[..., Tensor], str]] = {
    "knn": (knn, f"{_PAIR}, int k=1, bool cosine=False, int num_workers=1"),
    "radius": (
        radius,
        f"{_PAIR}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
        "bool ignore_same_index=False",
    ),
    "fps": (fps, "Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True"),
    "nearest": (nearest, _PAIR),
    "grid_cluster": (
        voxel.grid_cluster,
        "Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None",
    ),
    "graclus_cluster": (graclus_cluster, "Tensor rowptr, Tensor col, Tensor? weight=None"),
    "random_walk": (
        graph.random_walk_in_csr,
        "Tensor rowptr, Tensor col, Tensor seed, int walk_length, float p, float q",
    ),
}
