"""A NAG that is being sampled. Each step works on indices, and attributes move once, at the end.

`NAG.select`, every sampling transform, `Compose` and `torch_nagsample.nn` all run on this, so they
cannot disagree. A "position" is a level's place in the list, from 0 for the lowest that is present.
"""

import torch
from torch import Tensor

from ..ops.group import aggregate_each, consecutive_below, consecutive_cluster, group_by
from ..ops.select import gather_rows, nag_select_each
from . import _ragged
from ._level import Level
from ._thinning import Thinning


class Links:
    """The results of `nag_select` for each of several `choices` of nodes. Each list has the levels
    of the first choice, then those of the second, and so on."""

    def __init__(self, levels: list[Level], position: int, choices: list[Tensor]) -> None:
        lists = nag_select_each(
            position,
            choices,
            [level.size for level in levels],
            [level.super_index for level in levels],
            [level.sub_pointers for level in levels],
            [level.sub_points for level in levels],
            [level.edge_index for level in levels],
        )
        node_idx, edge_idx, super_index, sub_pointers, sub_points, edge_index = lists
        self.node_idx = node_idx
        self.edge_idx = edge_idx
        self.super_index = super_index
        self.sub_pointers = sub_pointers
        self.sub_points = sub_points
        self.edge_index = edge_index

    def apply(self, levels: list[Level]) -> None:
        for i, level in enumerate(levels):
            level.keep_nodes(self.node_idx[i])
            level.keep_edges(self.edge_idx[i], self.edge_index[i])
            level.super_index = self.super_index[i]
            level.sub_pointers = self.sub_pointers[i]
            level.sub_points = self.sub_points[i]


def _select_copies(levels: list[Level], position: int, idx: Tensor, pointers: Tensor) -> None:
    """Selects each segment of `idx` from a copy of the levels, and makes the copies batch items."""
    bounds: list[int] = pointers.tolist()
    links = Links(
        levels, position, [idx[bounds[i] : bounds[i + 1]] for i in range(len(bounds) - 1)]
    )
    count = len(levels)
    starts: list[list[int]] = []
    for i in range(count):
        running = [0]
        for nodes in links.node_idx[i::count]:
            running.append(running[-1] + nodes.size(0))
        starts.append(running)
    for i, level in enumerate(levels):
        level.keep_nodes(torch.cat(links.node_idx[i::count]))
        level.keep_edges(
            torch.cat(links.edge_idx[i::count]),
            _ragged.join_shifted(links.edge_index[i::count], starts[i]),
        )
        level.ptr = torch.tensor(starts[i]).to(level.device, non_blocking=True)
        if i + 1 < count:
            level.super_index = _ragged.join_shifted(links.super_index[i::count], starts[i + 1])
        if i > 0:
            level.sub_points = _ragged.join_shifted(links.sub_points[i::count], starts[i - 1])
            sizes = [own.diff() for own in links.sub_pointers[i::count]]
            level.sub_pointers = _ragged.pointers_of(torch.cat(sizes))


def _split(levels: list[Level], position: int, idx: Tensor, pointers: Tensor) -> None:
    """Makes a batch item of each segment of `idx`. The segments may overlap.

    Selecting a copy costs a pass over all edges, so many items are split in rounds, as in a radix
    sort. In each round the items that share a digit share a copy, and earlier rounds have kept them
    apart within it.
    """
    count, radix = pointers.size(0) - 1, 8
    if count == 0:
        for level in levels:
            level.ptr = pointers
        return
    if count <= radix:
        _select_copies(levels, position, idx, pointers)
        return
    items, stride = _ragged.owners(pointers, idx.size(0), trusted=True), 1
    while stride < count:
        digits = torch.div(items, stride, rounding_mode="floor") % radix
        renamed, last = consecutive_cluster(digits * levels[position].size + idx)
        copies = group_by(digits.index_select(0, last))[0]
        _select_copies(levels, position, idx.index_select(0, last), copies)
        idx, stride = renamed, stride * radix
    levels[position].ptr = pointers
    for i in range(position, 0, -1):
        levels[i - 1].ptr = levels[i].sub_pointers.index_select(0, levels[i].ptr)
    for i in range(position + 1, len(levels)):
        above = levels[i]
        first_children = above.sub_points.index_select(0, above.sub_pointers[:-1])
        owners = torch.bucketize(first_children, levels[i - 1].ptr[1:-1], right=True)
        above.ptr = group_by(owners, count)[0]


class Selection:
    def __init__(self, levels: list[Level], start: int) -> None:
        self.levels = levels
        self.start = start
        # While a thinning is deferred, the lowest level is unlinked, and selections skip it.
        self.thinning = torch.jit.annotate(Thinning | None, None)
        # Instances above this position no longer match the level below.
        self.lowest_selected = len(levels)
        # After a split: the first batch's item that each item came from, or 0 without one.
        self.origins = torch.jit.annotate(Tensor | None, None)
        for i in range(1, len(levels)):
            below, above = levels[i - 1], levels[i]
            has_parents = below.super_index.size(0) == below.size
            if above.sub_pointers.numel() == 0 and has_parents:
                pointers, points = group_by(below.super_index, above.size)
                above.sub_pointers, above.sub_points = pointers, points
            elif above.sub_pointers.numel() > 0 and not has_parents:
                below.super_index = _ragged.parents_of(above.sub_pointers, above.sub_points)

    def position(self, i_level: int, name: str) -> int:
        """The position of a level, from its number. A negative number counts from the top. `name`
        is the argument that an error blames."""
        count = len(self.levels)
        position = i_level + count if i_level < 0 else i_level - self.start
        if position < 0 or position >= count:
            raise IndexError(
                f"{name} is {i_level}, but the NAG has levels {self.start} to "
                f"{self.start + count - 1}"
            )
        return position

    def level(self, position: int) -> Level:
        """The level at this position. Asking for the lowest carries out a deferred thinning."""
        if position == 0:
            self.finish_thinning()
        return self.levels[position]

    def finish_thinning(self) -> None:
        thinning = self.thinning
        if thinning is not None:
            self.thinning = None
            thinning.carry_out(self.levels)

    def put_off_thinning(self, n_max: int, n_min: int, seed: int) -> None:
        """Defers a thinning of the lowest level, so that it never samples points that a later crop
        drops. The result is the same."""
        self._note_selection(0)
        self.thinning = Thinning(self.levels[1], n_max, n_min, seed)

    def _note_selection(self, position: int) -> None:
        self.lowest_selected = min(self.lowest_selected, position)
        for level in self.levels:
            level.forget_neighbors()

    def _first_linked(self) -> int:
        thinning = self.thinning
        return 0 if thinning is None else 1

    def select(self, position: int, idx: Tensor, ascending: bool) -> None:
        # Thinned points are ordered by segment, which a new order of the segments would hide.
        if position == 0 or (position == 1 and not ascending):
            self.finish_thinning()
        level = self.levels[position]
        if level.is_batch() and not ascending:
            items = torch.bucketize(idx, level.ptr[1:-1], right=True)
            idx = idx.index_select(0, group_by(items, level.ptr.size(0))[1])
        first = self._first_linked()
        linked = self.levels[first:]
        Links(linked, position - first, [idx]).apply(linked)
        self._note_selection(position)

    def select_union(self, position: int, idx: Tensor) -> Tensor:
        """Selects the nodes that `idx` names at least once, and gives their new numbers."""
        renamed, last = consecutive_below(idx, self.level(position).size)
        self.select(position, idx.index_select(0, last), True)
        return renamed

    def split(self, position: int, idx: Tensor, pointers: Tensor) -> None:
        """Makes a batch with an item for each ascending, non-empty segment of `idx`."""
        # After the one pass over the scene's edges here, the work follows the union.
        idx = self.select_union(position, idx)
        has_instances = any([len(level.object_keys()) > 0 for level in self.levels])  # noqa: C419
        origins = torch.zeros_like(pointers[:-1])
        if self.levels[position].is_batch():
            firsts = idx.index_select(0, pointers[:-1])
            origins = torch.bucketize(firsts, self.levels[position].ptr[1:-1], right=True)
        earlier = self.origins
        self.origins = origins if earlier is None else earlier.index_select(0, origins)

        first = self._first_linked()
        linked = self.levels[first:]
        _split(linked, position - first, idx, pointers)
        for level in self.levels:
            level.remove("batch")
        # Object ids are shifted by what each item holds now, so that cannot be deferred.
        if has_instances:
            self.settle()
            for level in self.levels:
                _shift_objects(level, origins)

    def settle(self) -> None:
        """Carries out a deferred thinning, and rebuilds the instances above the selected levels."""
        self.finish_thinning()
        for position in range(self.lowest_selected + 1, len(self.levels)):
            below, above = self.levels[position - 1], self.levels[position]
            for key in above.instance_keys():
                instances = below.get_ragged(key)
                if instances is not None and len(instances) == 4:
                    merged = _ragged.merge_instances(instances, below.super_index, above.size)
                    above.put_ragged(key, merged)
                    if key in below.object_shifts:
                        above.object_shifts[key] = below.object_shifts[key]
        self.lowest_selected = len(self.levels)

    def sub(self) -> list[Tensor]:
        """The `[pointers, ids]` of the raw points in each node of the lowest level."""
        level = self.level(0)
        cluster, ids = level.get_ragged("sub"), level.get("sub")
        if cluster is not None:
            return cluster
        if ids is None:
            raise ValueError(f"low is {self.start - 1}, but level {self.start} has no sub")
        return [torch.arange(level.size + 1, device=level.device), ids]

    def _parents(self, position: int) -> Tensor:
        if position < 0:
            sub = self.sub()
            return _ragged.owners(sub[0], sub[1].size(0))
        level = self.level(position)
        if level.super_index.size(0) != level.size:
            raise ValueError(f"level {self.start + position} has no super_index")
        return level.super_index.long()

    def ancestors(self, high: int, low: int) -> Tensor:
        """For each node at position `low`, which may be -1, its ancestor at `high`."""
        if low == high:
            return torch.arange(self.level(low).size, device=self.levels[0].device)
        # From the top down, so that only the last look-up is as long as the lowest level.
        ancestors = self._parents(high - 1)
        for position in range(high - 2, low - 1, -1):
            ancestors = gather_rows([ancestors], self._parents(position))[0]
        return ancestors

    def sum_up(self, values: Tensor, high: int, low: int) -> Tensor:
        for position in range(low, high):
            parents, trusted = self._parents(position), self.levels[position].has_checked_parents
            values = aggregate_each(
                [values], parents, ["sum"], self.levels[position + 1].size, trusted
            )[0]
        return values

    def sub_sizes(self, high: int, low: int) -> Tensor:
        """For each node at position `high`, how many it holds at `low`, which may be -1."""
        thinning = self.thinning
        if low == high:
            return torch.ones(self.level(low).size, dtype=torch.long, device=self.levels[0].device)
        elif low < 0:
            sizes = self.sub()[0].diff()
        elif low == 0 and thinning is not None:
            sizes = thinning.sizes()
        elif self.levels[low + 1].sub_pointers.numel() == 0:
            raise ValueError(f"level {self.start + low + 1} has no sub")
        else:
            sizes = self.levels[low + 1].sub_pointers.diff()
        return self.sum_up(sizes, high, low + 1)

    def span(self, high: int, low: int) -> tuple[int, int]:
        """The positions of two levels, of which `low` may be one below the lowest."""
        top = self.position(high, "high")
        if low < self.start - 1 or low > self.start + top:
            raise IndexError(
                f"low is {low}, but must be from {self.start - 1} to high ({self.start + top})"
            )
        return top, low - self.start


def _shifted(level: Level, key: str, obj: Tensor, ptr: Tensor, origins: Tensor) -> Tensor:
    """Replaces the old items' shifts of object ids with the new items'. `ptr` is where each new
    item's ids begin in `obj`."""
    item, obj = _ragged.owners(ptr, obj.size(0), trusted=True), obj.long()
    if key in level.object_shifts:
        obj = obj - level.object_shifts[key].index_select(0, origins).index_select(0, item)
    level.object_shifts[key] = _ragged.object_shifts(obj, item, origins.size(0))
    return obj + level.object_shifts[key].index_select(0, item)


def _shift_objects(level: Level, origins: Tensor) -> None:
    for key in level.object_keys():
        instances, ids = level.get_ragged(key), level.get(key)
        if instances is not None:
            obj = _shifted(
                level, key, instances[1], instances[0].index_select(0, level.ptr), origins
            )
            level.put_ragged(key, [instances[0], obj] + instances[2:])
        elif ids is not None:
            level.put(key, _shifted(level, key, ids, level.ptr, origins))
