"""Several Data as one."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from . import _ragged
from ._movable import map_tensors
from ._names import holds_object_ids
from .csr import InstanceData
from .data import Data, rows_of

if TYPE_CHECKING:
    from typing_extensions import Self


class _Item(NamedTuple):
    """What concatenating loses of an item."""

    absent: frozenset[str] = frozenset()
    index_types: Mapping[str, torch.dtype] = {}
    counted: bool = False


class Batch(Data):
    """Items side by side. `batch` gives each node's item, and `ptr` where each item begins."""

    _items: tuple[_Item, ...]
    _per_item: frozenset[str]  # The globals that have an entry for each item.
    _object_shifts: dict[str, Tensor]

    def __init__(self, **attributes: Any) -> None:
        raise TypeError("a Batch is made by Batch.from_data_list(items)")

    @property
    def num_graphs(self) -> int:
        return len(self._items)

    @staticmethod
    def from_data_list(items: Sequence[Data]) -> "Batch":
        """Concatenates the items. One that is a batch itself gives its own items."""
        from ._concatenation import concatenate

        flat = []
        for item in items:
            if not isinstance(item, Data):
                raise TypeError(f"items must be Data, not {type(item).__name__}")
            flat += item.to_data_list() if isinstance(item, Batch) else [item]
        return concatenate(flat, None, None)

    def to_data_list(self) -> list[Data]:
        """The items, as they were before they were concatenated."""
        from ._concatenation import separate

        return separate(self, None, None)

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Self":
        twin = super()._map(function)
        twin._object_shifts = map_tensors(self._object_shifts, function)
        return twin

    def _has_entry_per_item(self, key: str) -> bool:
        value = self._values[key]
        sized = isinstance(value, list) or (isinstance(value, Tensor) and value.dim() > 0)
        return key in self._per_item and sized and len(value) == self.num_graphs

    def _forget_index_types(self) -> None:
        self._items = tuple(item._replace(index_types={}) for item in self._items)

    def _share_among_items(self, key: str) -> None:
        self._per_item -= {key}

    def validate(self) -> None:
        super().validate()
        if "ptr" not in self or self.batch is None or len(self.ptr) != self.num_graphs + 1:
            raise ValueError(f"a batch of {self.num_graphs} items needs batch, and a ptr for each")
        _check_grouping(self)
        if self.has_edges and not torch.equal(*self.batch.long()[self.edge_index.long()]):
            raise ValueError("edge_index joins nodes of different batch items")


def _check_grouping(data: Data) -> None:
    if not torch.equal(data.batch.long(), _ragged.owners(data.ptr, data.num_nodes)):
        raise ValueError("batch does not match ptr; nodes must be grouped by item")


def make_batch(
    data: Data,
    ptr: Tensor,
    items: Sequence[_Item],
    per_item: frozenset[str],
    object_shifts: Mapping[str, Tensor],
    owners: Tensor | None = None,
) -> Batch:
    """`owners` is each node's item, where that is known already."""
    if owners is None:
        owners = _ragged.owners(ptr, data.num_nodes, trusted=True)
    batch = object.__new__(Batch)
    batch.__dict__.update(
        copy.copy(data).__dict__,
        _items=tuple(items),
        _per_item=per_item,
        _object_shifts=dict(object_shifts),
    )
    batch.set("batch", owners, "node")
    batch.set("ptr", ptr, "global")
    return batch


def stack(values: list[Any]) -> Tensor | list[Any]:
    layouts = {(v.shape, v.dtype, v.device) if isinstance(v, Tensor) else None for v in values}
    return torch.stack(values) if len(layouts) == 1 and None not in layouts else values


def with_items_of(model: Batch, data: Data, ptr: Tensor) -> Batch:
    """`data` as a batch of the model's items."""
    items = [_Item()] * model.num_graphs
    return make_batch(data, ptr, items, model._per_item, model._object_shifts)


def regroup(
    data: Data, ptr: Tensor, origins: Tensor | None, object_shifts: Mapping[str, Tensor]
) -> Batch:
    """`data` as a batch: of the items that it had, or of new ones that come from `origins`."""
    if origins is None:
        assert isinstance(data, Batch)
        return make_batch(data, ptr, data._items, data._per_item, object_shifts)
    data, per_item = copy.copy(data), []
    was_batch = isinstance(data, Batch)
    sources = origins.tolist() if was_batch else [0] * len(origins)
    for key in data._keys_of("global"):
        if key == "ptr" or (isinstance(data, Batch) and not data._has_entry_per_item(key)):
            continue
        entries = data[key] if was_batch else [data[key]]
        data.set(key, stack([entries[source] for source in sources]), "global")
        per_item.append(key)
    items = [data._items[source] if was_batch else _Item() for source in sources]
    return make_batch(data, ptr, items, frozenset(per_item), object_shifts)


def object_ids(key: str, value: Any) -> Tensor | None:
    """Those of an attribute that holds InstanceData or plain ids."""
    if isinstance(value, InstanceData):
        return value.obj
    return value if isinstance(value, Tensor) and holds_object_ids(key, value) else None


def as_batch_if_marked(data: Data, shifted_plain_ids: bool = False) -> Data:
    """Takes a Data with `batch` and `ptr` for a batch. Only ours shift plain object ids."""
    if data.batch is None or "ptr" not in data:
        return data
    _check_grouping(data)
    ptr, shifts = data.ptr.long(), {}
    for key, value in data.items():
        if isinstance(value, InstanceData):
            shifts[key] = _ragged.infer_object_shifts(value._tensors(), ptr)
        elif shifted_plain_ids and object_ids(key, value) is not None:
            shifts[key] = _ragged.infer_object_shifts([value], ptr)
    per_item = frozenset(data._keys_of("global")) - {"ptr"}
    return make_batch(data, ptr, [_Item()] * (len(ptr) - 1), per_item, shifts, data.batch.long())


def with_records(
    data: Data,
    items: Sequence[_Item],
    per_item: frozenset[str],
    object_shifts: Mapping[str, Tensor],
) -> Batch:
    """A saved batch, from its attributes and what it knew of its items."""
    _check_grouping(data)
    return make_batch(data, data.ptr, items, per_item, object_shifts, data.batch)


def stack_globals(data: Data, count: int) -> None:
    """PyG and Superpoint Transformer concatenate the items' globals, where we stack them."""
    for key in data._keys_of("global"):
        rows = rows_of(data[key]) if isinstance(data[key], Tensor) else None
        if key != "ptr" and rows and 0 < count < rows and rows % count == 0:
            data.set(key, data[key].unflatten(0, (count, -1)), "global")
