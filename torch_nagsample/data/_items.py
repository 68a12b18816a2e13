"""What a batch records of its items, so that it can give them back."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from .._selection import _ragged
from .._selection._roles import holds_object_ids, is_frame
from ._movable import map_tensors
from ._store import Kind, Store
from ._upgrades import pickle_format, upgrade_batch_references
from .csr import InstanceData

if TYPE_CHECKING:
    from typing_extensions import Self


class _Item(NamedTuple):
    """What concatenating loses of an item: which attributes it lacked, the types of its indices
    before they were shifted as int64, and whether its `num_nodes` was set."""

    absent: frozenset[str] = frozenset()
    index_types: Mapping[str, torch.dtype] = {}
    counted: bool = False


class Grouped(Store):
    """The part of `Batch` that the algorithms work on, as `Store` is of `Data`."""

    _items: tuple[_Item, ...]
    _per_item: frozenset[str]  # The globals that have an entry for each item.
    _object_shifts: dict[str, Tensor]

    @property
    def num_graphs(self) -> int:
        """The count of items in the batch."""
        return len(self._items)

    def set(self, key: str, value: Any, kind: Kind | None = None, role: str | None = None) -> None:
        old = self._values.get(key)
        super().set(key, value, kind, role)
        # A global in the shape of one item's entry is shared by all items, whatever its length.
        is_one = isinstance(old, Tensor) and getattr(value, "shape", None) == old.shape[1:]
        if value is None or is_one:
            self._share_among_items(key)

    def __getstate__(self) -> dict[str, Any]:
        """Gives the state in plain types, which `torch.load` takes with `weights_only`."""
        items = [[sorted(i.absent), dict(i.index_types), i.counted] for i in self._items]
        return super().__getstate__() | {"_items": items, "_per_item": sorted(self._per_item)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._items = tuple(_Item(frozenset(item[0]), *item[1:]) for item in self._items)
        self._per_item = frozenset(self._per_item)
        if pickle_format(state) == 1:
            upgrade_batch_references(self)

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Self":
        twin = super()._map(function)
        twin._object_shifts = map_tensors(self._object_shifts, function)
        return twin

    def _has_entry_per_item(self, key: str) -> bool:
        value = self._values[key]
        sized = isinstance(value, list) or (isinstance(value, Tensor) and value.dim() > 0)
        return key in self._per_item and sized and len(value) == self.num_graphs

    def _forget_index_types(self) -> None:
        if any(item.index_types for item in self._items):
            self._items = tuple(item._replace(index_types={}) for item in self._items)

    def _share_among_items(self, key: str) -> None:
        self._per_item -= {key}

    def validate(self) -> None:
        super().validate()
        if "ptr" not in self or self.batch is None or len(self.ptr) != self.num_graphs + 1:
            raise ValueError(f"a batch of {self.num_graphs} items needs batch, and a ptr for each")
        check_grouping(self)
        if self.has_edges and not torch.equal(*self.batch.long()[self.edge_index.long()]):
            raise ValueError("edge_index joins nodes of different batch items")


def check_grouping(data: Store) -> None:
    if not torch.equal(data.batch.long(), _ragged.owners(data.ptr, data.num_nodes)):
        raise ValueError("batch does not match ptr; nodes must be grouped by item")


def make_batch(
    data: Store,
    ptr: Tensor,
    items: Sequence[_Item],
    per_item: frozenset[str],
    object_shifts: Mapping[str, Tensor],
    owners: Tensor | None = None,
) -> Any:
    """Makes a batch of `data`, whose items begin at `ptr`. `owners` is each node's item, where that
    is known already."""
    if owners is None:
        owners = _ragged.owners(ptr, data.num_nodes, trusted=True)
    batch = data._new_batch()
    batch.__dict__.update(
        copy.copy(data).__dict__,
        _items=tuple(items),
        _per_item=per_item,
        _object_shifts=dict(object_shifts),
    )
    batch._put("batch", owners, "node")
    batch._put("ptr", ptr, "global")
    return batch


def stack(values: list[Any]) -> Tensor | list[Any]:
    layouts = {(v.shape, v.dtype, v.device) if isinstance(v, Tensor) else None for v in values}
    return torch.stack(values) if len(layouts) == 1 and None not in layouts else values


def with_items_of(model: Grouped, data: Store, ptr: Tensor) -> Any:
    """`data` as a batch of the model's items."""
    items = [_Item()] * model.num_graphs
    return make_batch(data, ptr, items, model._per_item, model._object_shifts)


def regroup(
    data: Store, ptr: Tensor, origins: Tensor | None, object_shifts: Mapping[str, Tensor]
) -> Any:
    """`data` as a batch: of the items that it had, or of new ones that come from `origins`."""
    if origins is None:
        assert isinstance(data, Grouped)
        return make_batch(data, ptr, data._items, data._per_item, object_shifts)
    data, per_item = copy.copy(data), []
    was_batch = isinstance(data, Grouped)
    sources = origins.tolist() if was_batch else [0] * len(origins)
    with_nodes = ["ptr", *data._tuple_keys()]
    for key in data._keys_of("global"):
        if key in with_nodes or (isinstance(data, Grouped) and not data._has_entry_per_item(key)):
            continue
        entries = data[key] if was_batch else [data[key]]
        data._put(key, stack([entries[source] for source in sources]), "global")
        per_item.append(key)
    items = [data._items[source] if was_batch else _Item() for source in sources]
    return make_batch(data, ptr, items, frozenset(per_item), object_shifts)


def object_ids(key: str, value: Any) -> Tensor | None:
    """The object ids in an attribute, or None unless it holds InstanceData or plain ids."""
    if isinstance(value, InstanceData):
        return value.obj
    return value if isinstance(value, Tensor) and holds_object_ids(key, value) else None


def as_batch_if_marked(
    data: Store, shifted_plain_ids: bool = False, shared: Collection[str] = ()
) -> Any:
    """Makes a batch of a Data that has `batch` and `ptr`, and returns any other as it is.

    `shifted_plain_ids` says that plain object ids were shifted, as only our batches do. The globals
    in `shared` are known to belong to the whole batch.
    """
    if data.batch is None or "ptr" not in data:
        return data
    check_grouping(data)
    ptr, shifts = data.ptr.long(), {}
    for key, value in data.items():
        if isinstance(value, InstanceData):
            shifts[key] = _ragged.infer_object_shifts(value._tensors(), ptr)
        elif shifted_plain_ids and object_ids(key, value) is not None:
            shifts[key] = _ragged.infer_object_shifts([value], ptr)
    not_per_item = {"ptr", *shared, *data._tuple_keys()}
    not_per_item.update(
        key for key, value in data.items() if is_frame(key) and getattr(value, "ndim", 0) == 1
    )
    per_item = frozenset(data._keys_of("global")) - not_per_item
    return make_batch(data, ptr, [_Item()] * (len(ptr) - 1), per_item, shifts, data.batch.long())
