"""All that a bridge to PyG's or Superpoint Transformer's containers needs of ours.

A PyG batch records two things of each attribute, so that it can be taken apart: where each item's
rows begin (`_slice_dict`), and what was added to each item's values (`_inc_dict`).
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._selection._ragged import pointers_of
from .._selection._roles import holds_labels, is_frame
from ._concatenation import rows_by_item
from ._items import _Item, as_batch_if_marked, make_batch
from ._store import Store, can_refer, default_role, rows_of
from .csr import _CSR
from .data import Batch, Data


def stated_count(data: Store) -> dict[str, int]:
    """`num_nodes` as an attribute, which is how PyG holds it, unless it follows from the rows."""
    return {} if data._num_nodes is None else {"num_nodes": data._num_nodes}


def ragged_tensors(value: Any) -> list[Tensor] | None:
    """The pointers and then the values of a Cluster or InstanceData, or None for anything else."""
    return value._tensors() if isinstance(value, _CSR) else None


def has_entry_per_item(data: Store, key: str) -> bool:
    """Whether `data` is a batch whose items each have their own value of this global."""
    return isinstance(data, Batch) and data._has_entry_per_item(key)


def pyg_roles(values: Mapping[str, Any]) -> dict[str, str]:
    """The references by PyG's rule: integers with "index" in their name, but for batch vectors.
    A name with a meaning of its own, such as `super_index`, keeps that."""
    return {
        key: "reference"
        for key, value in values.items()
        if "index" in key and "batch" not in key and not holds_labels(key)
        if can_refer(value) and default_role(key, value) == "category"
    }


def as_batch(data: Data, per_item: Collection[str]) -> Batch:
    """`data`, which has `batch` and `ptr`, as a batch. Nothing is checked. `per_item` names the
    globals that have an entry for each item."""
    items = [_Item()] * (len(data.ptr) - 1)
    return make_batch(data, data.ptr, items, frozenset(per_item), {}, data.batch)


class Part(NamedTuple):
    """One attribute of a batch, as PyG holds it."""

    value: Any
    slices: Tensor  # [items + 1], on the CPU.
    shifts: Tensor | None  # [items], on the CPU. None for what is no tensor.


def pyg_layout(
    batch: Batch, parent_ptr: Tensor | None = None, one_row_each: Collection[str] = ()
) -> dict[str, Part]:
    """The attributes that can be dealt out to the items, with their rows grouped by item.

    `parent_ptr` is the `ptr` of the level that `super_index` leads to. PyG concatenates the globals
    that we stack or list, but for those in `one_row_each`.
    """
    grouped, bounds = rows_by_item(batch)
    items, begins = torch.arange(batch.num_graphs + 1, device="cpu"), batch.ptr[:-1].cpu()
    zeros, parts = torch.zeros_like(items[1:]), {}
    for key, value in (dict(batch.items()) | grouped).items():
        if key in ("batch", "ptr"):
            continue
        if isinstance(value, _CSR):  # Superpoint Transformer's batches of these hold their items.
            parts[key] = Part(value, items, None)
        elif key in bounds:
            shifts = begins if batch.role(key) == "reference" else zeros
            if key == "super_index" and parent_ptr is not None:
                shifts = parent_ptr[:-1].cpu()
            parts[key] = Part(value, bounds[key].cpu(), shifts)
        elif batch._has_entry_per_item(key):
            value, slices = (value, items) if key in one_row_each else _joined(value, items)
            parts[key] = Part(value, slices, zeros if isinstance(value, Tensor) else None)
    return parts


def _joined(entries: Any, items: Tensor) -> tuple[Any, Tensor]:
    """The items' entries concatenated, where they have rows that fit, and where each begins."""
    if isinstance(entries, Tensor):
        is_stacked = entries.dim() > 1
        return (entries.flatten(0, 1), items * entries.shape[1]) if is_stacked else (entries, items)
    forms = {e.shape[1:] if isinstance(e, Tensor) and e.dim() else None for e in entries}
    if len(forms) != 1 or None in forms:
        return entries, items
    return torch.cat(entries), pointers_of(items.new_tensor([len(entry) for entry in entries]))


def from_pyg_layout(data: Store, bounds: Mapping[str, Tensor]) -> Any:
    """The reverse of `pyg_layout`. `bounds` has the slices of each attribute that came from the
    items. PyG also shifts the padding -1 of a reference, which is undone here."""
    with_nodes, count = data._tuple_keys(), len(data.ptr) - 1
    for key in data._keys_of("global"):
        value, cuts = data[key], bounds.get(key)
        if key in with_nodes or cuts is None or not isinstance(value, Tensor):
            continue
        sizes = cuts.diff().tolist()
        if rows_of(value) == sum(sizes) and (set(sizes) != {1} or is_frame(key)):
            is_even = len(set(sizes)) == 1
            entries = value.unflatten(0, (count, sizes[0])) if is_even else list(value.split(sizes))
            data._put(key, entries, "global")
    for key in data._references("node"):
        numbers = data[key]
        begins = data.ptr[data.batch.long()].view(-1, *[1] * (numbers.dim() - 1))
        if key in bounds and bool((is_padding := numbers < begins).any()):
            data._put(key, numbers.masked_fill(is_padding, -1), "node")
    return as_batch_if_marked(data, shared=[key for key, _ in data if key not in bounds])
