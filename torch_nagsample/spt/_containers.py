"""Between SPT's containers and ours, without copying a tensor."""

import copy
import functools
import itertools
import operator
from typing import Any

from torch import Tensor

from .._selection._roles import is_frame
from ..data._bridging import as_batch, has_entry_per_item, pyg_layout, ragged_tensors, stated_count
from ..data.csr import Cluster, InstanceData, ragged_value
from ..data.data import Batch, Data, assemble
from ..data.nag import NAG, wrap_levels


class Containers:
    def __init__(self, classes: Any) -> None:
        """`classes` is the module src.data."""
        self.classes = classes
        self.ragged = classes.Cluster, classes.InstanceData

    def _holds_only_known(self, levels: list[Any]) -> bool:
        return all(
            isinstance(value, self.ragged) or not isinstance(value, self.classes.CSRData)
            for level in levels
            for value in level._store.values()
            if type(value) is not Tensor
        )

    def can_take(self, nag: Any) -> bool:
        """Whether this is one of SPT's own NAGs. A user's subclass may hold more than ours keep."""
        is_known = type(nag) in (self.classes.NAG, self.classes.NAGBatch)
        return is_known and self._holds_only_known(nag._list)

    def can_preprocess(self, data: Any) -> bool:
        if type(data) is self.classes.Data:
            return self._holds_only_known([data])
        return type(data) is self.classes.NAG and self.can_take(data)

    def _is_batch(self, level: Any) -> bool:
        """Whether a level is a batch. After one of SPT's selections, a plain Data still has `batch`
        and a stale `ptr`, so those do not tell."""
        return "_num_graphs" in vars(level._store) and "ptr" in level._store

    def our_level(self, level: Any, is_batch: bool) -> Data:
        values = level._store._mapping.copy()
        for key, value in values.items():
            if type(value) is not Tensor and isinstance(value, self.ragged):
                values[key] = ragged_value([value.pointers, *value.values])
        if not is_batch:
            return assemble(values, {})
        count = values["ptr"].shape[0] - 1
        frames = [
            key
            for key in values
            if is_frame(key) and getattr(values[key], "shape", 0) == (3 * count,)
        ]
        values |= {key: values[key].view(count, 3) for key in frames}
        return as_batch(assemble(values, {}), frames)

    def ours(self, nag: Any) -> NAG:
        is_batch = all(map(self._is_batch, nag._list))
        levels = [self.our_level(level, is_batch) for level in nag._list]
        return wrap_levels(levels, getattr(nag, "start_i_level", 0))

    @functools.cached_property
    def _empty(self) -> Any:
        return self.classes.Data()

    @functools.cached_property
    def _empty_batch(self) -> Any:
        return self.classes.Batch(_base_cls=self.classes.Data)

    def _their_value(self, data: Data, key: str, value: Any, is_batch: bool) -> Any:
        if isinstance(value, Tensor):
            return (
                value.flatten(0, 1) if value.dim() > 1 and has_entry_per_item(data, key) else value
            )
        if tensors := ragged_tensors(value):
            kind = self.ragged[isinstance(value, InstanceData)]
            value = (kind.get_batch_class() if is_batch else kind)(*tensors)
            if is_batch:
                value.__sizes__ = data.ptr.diff()
        return value

    def _filled(self, level: Any, data: Data, values: dict[str, Any]) -> Any:
        # Not through its methods, which would take longer than a small batch's transforms.
        level._store._mapping = values | stated_count(data)
        return level

    def _like(self, source: Any, data: Data) -> Any:
        """SPT's level for `data`, which has the same nodes as `source` and so keeps its batch
        records."""
        level, is_batch = copy.copy(source), isinstance(data, Batch)
        private, old = vars(level._store), source._store._mapping
        private.update({k: private[k].copy() for k in ("_slice_dict", "_inc_dict") if k in private})
        values = {
            key: old[key]
            if _is_same(value, old.get(key))
            else self._their_value(data, key, value, is_batch)
            for key, value in data.items()
        }
        return self._filled(level, data, values)

    def plain(self, data: Data) -> Any:
        values = {key: self._their_value(data, key, value, False) for key, value in data.items()}
        # SPT's selections share nothing with their input.
        values |= {key: copy.deepcopy(values[key]) for key in values if data.kind(key) == "global"}
        return self._filled(copy.copy(self._empty), data, values)

    def _batch(self, data: Batch, above: Data | None) -> Any:
        """SPT's Batch of one level, with the records that its `to_nag_list` needs."""
        parts = pyg_layout(data, None if above is None else above.ptr)
        values = dict(data.items()) | {key: part.value for key, part in parts.items()}
        for key, value in values.items():
            if ragged_tensors(value):
                values[key] = self._their_value(data, key, value, True)
        level = copy.copy(self._empty_batch)
        level._num_graphs = data.num_graphs
        level._slice_dict = {key: part.slices for key, part in parts.items()}
        level._inc_dict = {key: part.shifts for key, part in parts.items()}
        return self._filled(level, data, values)

    def nag(self, levels: list[Any], start: int, is_batch: bool) -> Any:
        kind = self.classes.NAGBatch if is_batch else self.classes.NAG
        return kind(levels, start) if start else kind(levels)

    def theirs(self, nag: NAG, source: Any, given: NAG, ends_in_split: bool) -> Any:
        """Converts a result to the classes that SPT's own steps would give. `given` is
        `ours(source)`."""
        if not _was_selected(nag, given):
            levels = [self._like(*parts) for parts in zip(source._list, nag)]
            return self.nag(levels, nag.start_i_level, type(source) is self.classes.NAGBatch)
        ours: list[Any] = _with_instances(nag)
        if ends_in_split and isinstance(ours[0], Batch):
            levels = [self._batch(*pair) for pair in zip(ours, [*ours[1:], None])]
            return self.nag(levels, nag.start_i_level, True)
        return self.nag([self.plain(level) for level in ours], nag.start_i_level, False)


def _is_same(new: Any, old: Any) -> bool:
    if new is old or not ((tensors := ragged_tensors(new)) and hasattr(old, "pointers")):
        return new is old
    return all(map(operator.is_, tensors, [old.pointers, *old.values]))


def _was_selected(nag: NAG, given: NAG) -> bool:
    """Whether the steps selected nodes. Only a selection replaces the links."""
    if len(nag) == 1:
        return nag[-1].num_nodes != given[-1].num_nodes or type(nag) is not type(given)
    new, old = nag[-1].sub, given[-1].sub
    if isinstance(new, Cluster) and isinstance(old, Cluster):
        return new.pointers is not old.pointers
    return nag.num_points != given.num_points or type(nag) is not type(given)


def _with_instances(nag: NAG) -> list[Data]:
    """Gives every level the instances that the lowest has, as SPT's selections do."""
    levels = [copy.copy(level) for level in nag]
    for below, above in itertools.pairwise(levels):
        for key, value in below.items():
            if isinstance(value, InstanceData) and key not in above:
                above.set(key, value.merge(below.super_index, above.num_nodes), "node")
    return levels
