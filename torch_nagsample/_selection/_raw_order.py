"""Addressing the raw points below a NAG by their ids, which `sub.points` holds in any order."""

import torch
from torch import Tensor

from ..ops.group import consecutive_cluster, group_by
from ..ops.sample import sparse_sample
from ._index import check_indices
from ._selection import Selection


def ids_in_use(selection: Selection, low: int, order: str) -> Tensor | None:
    """The ids of the raw points, or None unless `low` addresses those and they go by id."""
    if order not in ("id", "position"):
        raise ValueError(f"order must be 'id' or 'position', not {order!r}")
    if order == "position" or low >= 0:
        return None
    ids = selection.sub()[1].long()
    check_indices(ids, 2**62, "sub.points")
    return ids


def ascending(ids: Tensor) -> tuple[Tensor, Tensor]:
    """The ids in ascending order, and the position that each had."""
    ranks, order = consecutive_cluster(ids)
    if len(order) < len(ids):
        repeated = ids[order[ranks] != torch.arange(len(ids), device=ids.device)].min()
        raise ValueError(
            f"sub.points holds {int(repeated)} more than once, as the items of a batch may, so "
            "there is no one entry for that id; take the items one by one, "
            "or call get_super_index with order='position'"
        )
    return ids[order], order


def by_id(values: Tensor, ids: Tensor) -> Tensor:
    """Moves `values[i]` to the entry `ids[i]`. An id that is absent gets -1."""
    ids, order = ascending(ids)
    result = values.new_full([int(ids[-1]) + 1 if len(ids) else 0], -1)
    return result.index_copy_(0, ids, values[order])


def mask_by_position(mask: Tensor, ids: Tensor) -> Tensor:
    """Converts a mask or a list of ids to a mask with an entry for each of `ids`."""
    if mask.dtype != torch.bool:
        check_indices(mask, 2**62, "mask")
        return torch.isin(ids, mask)
    if len(ids) and len(mask) <= (largest := int(ids.max())):
        raise ValueError(f"mask has length {len(mask)}, but sub.points holds the id {largest}")
    return mask[ids]


def sample_by_id(
    ancestors: Tensor, ids: Tensor, n_max: int, n_min: int, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """`sparse_sample` of the points in the order of their ids. It takes and gives ids."""
    order = group_by(consecutive_cluster(ids)[0])[1]
    ids = ids[order]
    mask = None if mask is None else mask_by_position(mask, ids)
    idx, pointers = sparse_sample(ancestors[order], n_max, n_min, mask)
    return ids[idx], pointers
