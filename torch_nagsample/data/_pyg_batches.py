"""What a PyG Batch records of its items, in attributes that PyG keeps private."""

from typing import Any

import torch
from torch import Tensor

from .._selection._ragged import pointers_of
from ._concatenation import rows_by_item
from .data import Batch


def bounds_of(graph: Any) -> dict[str, Tensor]:
    """Where the items begin in each attribute that came from them. Empty for all but a Batch."""
    recorded = getattr(graph, "_slice_dict", None) if "ptr" in graph else None
    return {k: v.cpu() for k, v in (recorded or {}).items() if isinstance(v, Tensor)}


def empty_batch(item: Any) -> Any:
    from torch_geometric.data import Batch as PygBatch

    batch = PygBatch(_base_cls=type(item))
    batch._slice_dict, batch._inc_dict = {}, {}
    return batch


def _joined(entries: Any, original: Any) -> tuple[Any, Tensor]:
    """The entries that we stack or list, concatenated, and where each begins."""
    ones = torch.arange(len(entries) + 1)
    if not isinstance(original, Tensor) or original.dim() == 0:
        return entries, ones
    if isinstance(entries, list):
        return torch.cat(entries), pointers_of(torch.tensor([len(entry) for entry in entries]))
    if entries.dim() > original.dim():
        return entries.flatten(0, 1), ones * entries.shape[1]
    return entries, ones


def collated(batch: Batch, source: Any, out: Any) -> dict[str, Any]:
    """The batch's attributes as PyG lays them out. If `out` is a PyG Batch, it learns how to take
    them apart. `source` is what the batch was made from."""
    if getattr(out, "_slice_dict", None) is None:
        return dict(batch.items())
    grouped, pointers = rows_by_item(batch)
    values, begins = dict(batch.items()) | grouped, batch.ptr[:-1].cpu()
    is_same_items = getattr(source, "_num_graphs", None) == batch.num_graphs
    old_bounds, old_shifts = (out._slice_dict, out._inc_dict) if is_same_items else ({}, {})
    bounds, shifts = {}, {}
    for key, value in values.items():
        original = source[key] if key in source else None  # noqa: SIM401 (old PyG has no get)
        if key in pointers and key != "batch" and isinstance(value, Tensor):
            bounds[key] = pointers[key].cpu()
        elif batch._has_entry_per_item(key):
            values[key], bounds[key] = _joined(value, original)
        elif key in old_bounds and value is original:
            bounds[key] = old_bounds[key]
        else:
            continue
        if key in pointers and batch.role(key) == "reference":
            shifts[key] = begins
            if batch.kind(key) == "node":  # PyG shifts padding too.
                own = batch.ptr[batch.batch.long()].view(-1, *[1] * (value.dim() - 1))
                values[key] = torch.where(value < 0, value + own, value).to(value.dtype)
        else:
            shifts[key] = old_shifts.get(key, begins * 0 if isinstance(value, Tensor) else None)
    out._slice_dict, out._inc_dict, out._num_graphs = bounds, shifts, batch.num_graphs
    if batch._num_nodes is not None:
        out._store._num_nodes = batch.ptr.diff().tolist()
    return values
