"""What Pointcept's models and evaluators call of `pointops`, for where that cannot be imported.

An offset holds the end of each batch item's rows. Indices are int32, and -1 stands for no point.
"""

from typing import Any

import torch
from torch import Tensor

from ..ops.neighbors import fps, nearest_neighbors
from ..ops.select import gather_rows, segment_owners

_NO_DISTANCE = 1e5


def _pointers(offset: Tensor) -> Tensor:
    return torch.cat([offset.new_zeros(1), offset]).long()


def _batch(offset: Tensor, xyz: Tensor, name: str) -> Tensor:
    try:
        return segment_owners(_pointers(offset).to(xyz.device), len(xyz), False)
    except ValueError:
        message = f"{name} must ascend to the {len(xyz)} points, but is {offset.tolist()}"
        raise ValueError(message) from None


def knn_query(
    nsample: int,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The nearest points of each query and their distances. By default the queries are the points,
    and each finds itself."""
    batch = _batch(offset, xyz, "offset")
    queries, query_batch = xyz, batch
    if new_xyz is not None and new_offset is not None:
        queries, query_batch = new_xyz, _batch(new_offset, new_xyz, "new_offset")
    idx, squares = nearest_neighbors(
        xyz.detach(), nsample, queries.detach(), batch=batch, query_batch=query_batch
    )
    return idx.int(), squares.sqrt_().float().masked_fill_(idx < 0, _NO_DISTANCE)


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """Picks as many points of each item as `new_offset` gives it, from its first point on."""
    sizes, counts = (_pointers(ends).cpu().diff() for ends in (offset, new_offset))
    batch = _batch(offset, xyz, "offset")
    if sizes.shape != counts.shape or (counts > sizes).any():
        raise ValueError(
            f"new_offset asks for {counts.tolist()} points, but the items have {sizes.tolist()}"
        )
    return fps(xyz.detach(), batch, count=counts, random_start=False).int()


def _grouped(values: Tensor, idx: Tensor) -> Tensor:
    # As in pointops, the row of zeros is float32, and widens half types.
    padded = torch.cat([values.new_zeros(1, values.shape[1], dtype=torch.float32), values])
    return gather_rows([padded], idx.flatten() + 1)[0].view(*idx.shape, values.shape[1])


def grouping(
    idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False
) -> Tensor:
    """The features of each query's neighbours. `with_xyz` puts their offsets from it in front."""
    features = _grouped(feat, idx)
    if not with_xyz:
        return features
    offsets = _grouped(xyz, idx) - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([offsets * (idx >= 0)[..., None], features], dim=2)


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """`grouping` and its `idx`, which comes from `knn_query` unless it is given."""
    if idx is None:
        if nsample is None or offset is None:
            raise ValueError("give idx, or both nsample and offset")
        idx = knn_query(nsample, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def interpolation(
    xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """The mean of the features of each new point's `k` nearest, weighted by inverse distance."""
    idx, distances = knn_query(k, xyz, offset, new_xyz, new_offset)
    weights = 1 / (distances + 1e-8)
    shares = weights / weights.sum(1, keepdim=True)
    return (_grouped(feat, idx) * shares[..., None]).sum(1).float()


_FUNCTIONS = farthest_point_sampling, grouping, interpolation, knn_query, knn_query_and_group


def _refuse(name: str) -> Any:
    known = ", ".join(function.__name__ for function in _FUNCTIONS)
    raise AttributeError(
        f"torch_nagsample stands in for pointops with {known}; for {name}, build Pointcept's "
        "libs/pointops"
    )


MEMBERS = {function.__name__: function for function in _FUNCTIONS} | {"__getattr__": _refuse}
