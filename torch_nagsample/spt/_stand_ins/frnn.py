"""FRNN, SPT's neighbour search."""

from typing import Any

from torch import Tensor

from ...ops.neighbors import nearest_neighbors


def frnn_grid_points(queries: Tensor, points: Tensor, *, K: Any, r: Any) -> tuple[Any, ...]:
    """FRNN's search as SPT calls it: one cloud, with results that are padded with -1."""
    index, squares = nearest_neighbors(points[0].detach(), int(K), queries[0].detach(), float(r))
    return squares[None], index[None], None, None
