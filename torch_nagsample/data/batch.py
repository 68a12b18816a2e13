"""Several Data as one."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from .._errors import naming
from ..ops.group import group_by
from ..ops.select import gather_rows
from . import _ragged
from ._movable import map_tensors
from ._names import holds_object_ids
from .csr import _CSR, Cluster, InstanceData, ragged_value
from .data import Data, Kind, rows_of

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
        flat = []
        for item in items:
            if not isinstance(item, Data):
                raise TypeError(f"items must be Data, not {type(item).__name__}")
            flat += item.to_data_list() if isinstance(item, Batch) else [item]
        return concatenate(flat, None, None)

    def to_data_list(self) -> list[Data]:
        """The items, as they were before they were concatenated."""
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


def _make(
    data: Data,
    ptr: Tensor,
    items: Sequence[_Item],
    per_item: frozenset[str],
    object_shifts: Mapping[str, Tensor],
) -> Batch:
    batch = object.__new__(Batch)
    batch.__dict__.update(
        copy.copy(data).__dict__,
        _items=tuple(items),
        _per_item=per_item,
        _object_shifts=dict(object_shifts),
    )
    batch.set("batch", _ragged.owners(ptr, data.num_nodes, trusted=True), "node")
    batch.set("ptr", ptr, "global")
    return batch


def _stack(values: list[Any]) -> Tensor | list[Any]:
    layouts = {(v.shape, v.dtype, v.device) if isinstance(v, Tensor) else None for v in values}
    return torch.stack(values) if len(layouts) == 1 and None not in layouts else values


def with_items_of(model: Batch, data: Data, ptr: Tensor) -> Batch:
    """`data` as a batch of the model's items."""
    items = [_Item()] * model.num_graphs
    return _make(data, ptr, items, model._per_item, model._object_shifts)


def regroup(
    data: Data, ptr: Tensor, origins: Tensor | None, object_shifts: Mapping[str, Tensor]
) -> Batch:
    """`data` as a batch: of the items that it had, or of new ones that come from `origins`."""
    if origins is None:
        assert isinstance(data, Batch)
        return _make(data, ptr, data._items, data._per_item, object_shifts)
    data, per_item = copy.copy(data), []
    was_batch = isinstance(data, Batch)
    sources = origins.tolist() if was_batch else [0] * len(origins)
    for key in data._keys_of("global"):
        if key == "ptr" or (isinstance(data, Batch) and not data._has_entry_per_item(key)):
            continue
        entries = data[key] if was_batch else [data[key]]
        data.set(key, _stack([entries[source] for source in sources]), "global")
        per_item.append(key)
    items = [data._items[source] if was_batch else _Item() for source in sources]
    return _make(data, ptr, items, frozenset(per_item), object_shifts)


def as_batch_if_marked(data: Data, per_item: frozenset[str] | None = None) -> Data:
    """Takes a Data with `batch` and `ptr`, as files and other libraries give them, for a batch."""
    if data.batch is None or "ptr" not in data:
        return data
    ptr, shifts = data.ptr.long(), {}
    count = len(ptr) - 1
    for key, value in data.items():
        if isinstance(value, InstanceData):
            shifts[key] = _ragged.infer_object_shifts(value._tensors(), ptr)
    if per_item is None:
        per_item = frozenset(data._keys_of("global")) - {"ptr"}
    _check_grouping(data)
    return _make(data, ptr, [_Item()] * count, per_item, shifts)


def with_records(
    data: Data,
    items: Sequence[_Item],
    per_item: frozenset[str],
    object_shifts: Mapping[str, Tensor],
) -> Batch:
    """A saved batch, from its attributes and what it knew of its items."""
    _check_grouping(data)
    batch = _make(data, data.ptr, items, per_item, object_shifts)
    batch.batch = data.batch
    return batch


def stack_globals(data: Data, count: int) -> None:
    """PyG and Superpoint Transformer concatenate the items' globals, where we stack them."""
    for key in data._keys_of("global"):
        rows = rows_of(data[key]) if isinstance(data[key], Tensor) else None
        if key != "ptr" and rows and 0 < count < rows and rows % count == 0:
            data.set(key, data[key].unflatten(0, (count, -1)), "global")


def cut_links(level: Data, below_ptr: Tensor | None, above_ptr: Tensor | None) -> Data:
    """Takes back the shifts of a batch's links to levels that are being left out."""
    level = copy.copy(level)
    if below_ptr is not None and isinstance(level.sub, Cluster):
        sub = level.sub
        items = _ragged.owners(sub.pointers[level.ptr], sub.num_items)
        level.sub = Cluster(sub.pointers, sub.points.long() - below_ptr[items])
    if above_ptr is not None and level.super_index is not None:
        level.super_index = level.super_index.long() - above_ptr[level.batch.long()]
    return level


def _common_kinds(items: Sequence[Data]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for i, item in enumerate(items):
        with naming(f"item {i}"):
            item._check_lengths()
        if "batch" in item or "ptr" in item:
            raise ValueError(f"item {i} has 'batch' or 'ptr', which the batch needs for itself")
        for key, kind in item._kinds.items():
            if kinds.setdefault(key, kind) != kind:
                raise ValueError(
                    f"{key!r} is a {kind} attribute in item {i}, but {kinds[key]} before"
                )
    for key, kind in kinds.items():
        for i, item in enumerate(items):
            if key not in item and (kind == "node" or (kind == "edge" and item.has_edges)):
                raise ValueError(f"item {i} lacks the {kind} attribute {key!r}, which others have")
    return kinds


def _join_rows(key: str, values: list[Tensor]) -> Tensor:
    """Refuses what torch.cat would convert, since the items could not be given back."""
    layouts = [f"{v.dtype} rows of shape {list(v.shape[1:])} on {v.device}" for v in values]
    if other := next((layout for layout in layouts if layout != layouts[0]), None):
        raise ValueError(f"{key!r} has {layouts[0]} in one item, but {other} in another")
    return torch.cat(values)


def is_object_ids(key: str, value: Any) -> bool:
    return isinstance(value, Tensor) and holds_object_ids(key, value)


def _shifted_part(key: str, value: Any, has_below: bool, has_above: bool) -> Tensor | None:
    """The tensor of an attribute that a batch shifts, and so holds as int64."""
    if key == "edge_index" or (key == "super_index" and has_above) or is_object_ids(key, value):
        return value
    if isinstance(value, InstanceData) or (key == "sub" and has_below):
        return value._tensors()[1]
    return None


def starts_of(items: Sequence[Data]) -> list[int]:
    return list(itertools.accumulate((item.num_nodes for item in items), initial=0))


def concatenate(items: Sequence[Data], below: list[int] | None, above: list[int] | None) -> Batch:
    """`below` and `above` are where the items begin in the levels that the links lead to."""
    if not items:
        raise ValueError("a batch needs at least one item")
    kinds, starts = _common_kinds(items), starts_of(items)
    data, object_shifts = Data(), {}
    index_types: list[dict[str, torch.dtype]] = [{} for _ in items]
    for key, kind in kinds.items():
        if kind == "global":
            data.set(key, _stack([item._values.get(key) for item in items]), kind)
            continue
        present = [i for i, item in enumerate(items) if key in item]
        values = [items[i][key] for i in present]
        classes = {Tensor if isinstance(value, Tensor) else type(value) for value in values}
        if len(classes) > 1 or (key == "sub" and below and Cluster not in classes):
            raise TypeError(f"{key!r} must be of one class in all items, and links a Cluster")
        parts = [_shifted_part(key, value, bool(below), bool(above)) for value in values]
        indices = [part for part in parts if part is not None]
        for i, part in zip(present, indices):
            index_types[i][key] = part.dtype

        if isinstance(values[0], InstanceData) or is_object_ids(key, values[0]):
            ends = [part.long().max() + 1 if len(part) else part.new_zeros(()) for part in indices]
            object_shifts[key] = _ragged.pointers_of(torch.stack([end.long() for end in ends]))[:-1]
            shifts: Any = object_shifts[key]
        else:
            link_starts = {"super_index": above, "sub": below}.get(key) or starts
            shifts = [link_starts[i] for i in present]
        columns = [values] if Tensor in classes else list(zip(*(v._tensors()[1:] for v in values)))
        joined = [
            _ragged.join_shifted(indices, shifts)
            if indices and c == 0
            else _join_rows(key, [*column])
            for c, column in enumerate(columns)
        ]
        if Tensor in classes:
            data.set(key, joined[0], kind)
        else:
            pointers = _ragged.pointers_of(torch.cat([value.sizes for value in values]))
            data.set(key, ragged_value([pointers, *joined]), kind)

    if data.num_nodes != starts[-1]:
        data.num_nodes = starts[-1]
    records = [
        _Item(frozenset(kinds.keys() - item._kinds.keys()), types, item._num_nodes is not None)
        for item, types in zip(items, index_types)
    ]
    ptr = torch.tensor(starts, device=items[0].device)
    return _make(data, ptr, records, frozenset(data._keys_of("global")), object_shifts)


def _slice(value: Tensor | _CSR, begin: int, end: int) -> Any:
    if isinstance(value, Tensor):
        return value[begin:end]
    pointers = value.pointers[begin : end + 1]
    first, last = int(pointers[0]), int(pointers[-1])
    return ragged_value([pointers - first, *(part[first:last] for part in value._tensors()[1:])])


def _edges_by_item(batch: Batch) -> tuple[dict[str, Any], list[int]]:
    edges = {key: batch[key] for key in batch._keys_of("edge")}
    if not batch.has_edges:
        return edges, [0] * (batch.num_graphs + 1)
    items = gather_rows([batch.batch], batch.edge_index[0])[0]
    pointers, order = group_by(items, batch.num_graphs)
    for key, value in edges.items():
        if key == "edge_index":
            edges[key] = value[:, order]
        else:
            edges[key] = (
                value.select(order) if isinstance(value, _CSR) else gather_rows([value], order)[0]
            )
    return edges, pointers.tolist()


def separate(batch: Batch, below: list[int] | None, above: list[int] | None) -> list[Data]:
    """The reverse of `concatenate`."""
    batch._check_lengths()
    starts = batch.ptr.tolist()
    edges, edge_starts = _edges_by_item(batch)
    items = []
    for i, record in enumerate(batch._items):
        item = Data()
        for key, value in batch.items():
            kind = batch.kind(key)
            if key in ("batch", "ptr"):
                continue
            if kind == "global":
                item.set(key, value[i] if batch._has_entry_per_item(key) else value, kind)
                continue
            begin, end = (starts if kind == "node" else edge_starts)[i : i + 2]
            if key in record.absent and begin == end:
                continue
            value = edges.get(key, value)
            value = value[:, begin:end] if key == "edge_index" else _slice(value, begin, end)
            if (part := _shifted_part(key, value, bool(below), bool(above))) is not None:
                if isinstance(value, InstanceData) or is_object_ids(key, value):
                    shift = batch._object_shifts[key][i] if key in batch._object_shifts else 0
                else:
                    shift = ({"super_index": above, "sub": below}.get(key) or starts)[i]
                dtype = (
                    record.index_types.get(key, torch.long)
                    if part.dtype == torch.long
                    else part.dtype
                )
                part = part.long() - shift
                # A selection may have renumbered nodes beyond what the item's own type holds.
                part = part.to(dtype) if torch.equal(part.to(dtype).long(), part) else part
                is_csr = isinstance(value, _CSR)
                value = type(value)(value.pointers, part, *value._tensors()[2:]) if is_csr else part
            item.set(key, value, kind)
        if record.counted or item.num_nodes != starts[i + 1] - starts[i]:
            item.num_nodes = starts[i + 1] - starts[i]
        items.append(item)
    return items
