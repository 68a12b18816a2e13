"""A hierarchy of partitions of one point cloud."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

import torch
from torch import Tensor

from .._errors import naming
from .._selection import _ragged, _raw_order
from .._selection._index import addressed, as_selector, check_indices, checked_level
from .._selection._selection import Selection
from ..ops.sample import sparse_sample
from ..ops.select import gather_rows
from . import _hierarchy
from ._concatenation import concatenate, cut_links, separate, starts_of
from ._lazy import LazyLevels, select_levels
from ._movable import Movable, same
from ._oracle import Oracle, oracle_of
from .csr import Cluster
from .data import Batch, Data

if TYPE_CHECKING:
    from typing_extensions import Self


class NAG(Movable):
    """A hierarchy of partitions of one cloud: each node of level `i + 1` is a set of nodes of level
    `i`.

    `nag[i]` is level `i`, whichever level the NAG starts at. A negative `i` counts from the top,
    and a slice gives a NAG.

    Args:
        levels: A `Data` for each level, from the finest. Two levels are linked by `super_index` in
            the lower, by `sub` in the upper, or by both.
        start_i_level: The number of the first of them.

    >>> points = ns.Data(pos=torch.eye(3), super_index=torch.tensor([0, 0, 1]))
    >>> ns.NAG([points, ns.Data(x=torch.ones(2))]).num_points
    [3, 2]
    """

    def __init__(self, levels: Iterable[Data], start_i_level: int = 0) -> None:
        if isinstance(levels, Data):
            raise TypeError("levels must be a list of Data, not one Data")
        self._levels = list(levels)
        self.start_i_level = operator.index(start_i_level)
        for level in self._levels:
            self._check_class(level)
        if not self._levels:
            raise ValueError("levels is empty, but a NAG needs at least one")
        if start_i_level < 0:
            raise ValueError(f"start_i_level must not be negative, but is {start_i_level}")

    def _check_class(self, level: Data) -> None:
        needed = Batch if isinstance(self, NAGBatch) else Data
        if not isinstance(level, needed):
            raise TypeError(f"a level must be a {needed.__name__}, not {type(level).__name__}")

    def _position(self, i_level: int) -> int:
        i_level = operator.index(i_level)
        position = i_level + len(self) if i_level < 0 else i_level - self.start_i_level
        if not 0 <= position < len(self):
            raise IndexError(
                f"level {i_level} is not in the NAG, which has levels {self.start_i_level} to "
                f"{self.end_i_level}"
            )
        return position

    @overload
    def __getitem__(self, i_level: int) -> Data: ...
    @overload
    def __getitem__(self, i_level: slice) -> "Self": ...
    def __getitem__(self, i_level: int | slice) -> "Data | Self":
        if not isinstance(i_level, slice):
            return self._levels[self._position(i_level)]
        wanted = range(self.end_i_level + 1)[i_level]
        low, stop = max(wanted.start, self.start_i_level), wanted.stop
        if wanted.step != 1:
            raise ValueError(f"the levels of a NAG are consecutive, but the step is {wanted.step}")
        if low >= stop:
            raise IndexError(f"{i_level} holds none of levels {self.level_range}")
        levels = [self[i] for i in range(low, stop)]
        if isinstance(self, NAGBatch):
            levels = cut_links(levels, low, {i: self[i].ptr for i in self.level_range})
        return type(self)(levels, low)

    def __setitem__(self, i_level: int, level: Data) -> None:
        self._check_class(level)
        self._levels[self._position(i_level)] = level

    def __iter__(self) -> Iterator[Data]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def __repr__(self) -> str:
        lines = [f"  level {i}: {self[i]}\n" for i in self.level_range]
        return f"{type(self).__name__}(\n{''.join(lines)})"

    @property
    def num_levels(self) -> int:
        """The count of levels that the NAG holds."""
        return len(self)

    @property
    def end_i_level(self) -> int:
        """The number of the highest level."""
        return self.start_i_level + len(self) - 1

    @property
    def absolute_num_levels(self) -> int:
        """The count of levels, with those below `start_i_level` that the NAG lacks."""
        return self.end_i_level + 1

    @property
    def has_atoms(self) -> bool:
        """Whether the NAG holds level 0."""
        return self.start_i_level == 0

    @property
    def level_range(self) -> range:
        """The numbers of the levels that the NAG holds."""
        return range(self.start_i_level, self.end_i_level + 1)

    @property
    def num_points(self) -> list[int]:
        """The count of nodes of each level, from the lowest."""
        return [level.num_nodes for level in self]

    @property
    def level_ratios(self) -> dict[str, float]:
        """How many times larger each level is than the next, under keys like `|P_0| / |P_1|`."""
        sizes = self.num_points
        return {
            f"|P_{i}| / |P_{i + 1}|": below / above if above else float("nan")
            for i, below, above in zip(self.level_range, sizes, sizes[1:])
        }

    @property
    def device(self) -> torch.device:
        """The device of the lowest level."""
        return self._levels[0].device

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Self":
        return type(self)([level._map(function) for level in self], self.start_i_level)

    def equal(self, other: object) -> bool:
        """Compares two NAGs exactly, level by level, as `Data.equal` does.

        Args:
            other: Any object.

        Returns:
            Whether `other` is a NAG with the same levels.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> nag.equal(nag.clone())
        True
        """
        return (
            isinstance(other, NAG)
            and self.level_range == other.level_range
            and all(map(Data.equal, self, other))
        )

    def validate(self) -> None:
        """Checks each level as `Data.validate` does, and that the links between levels agree.

        Raises:
            ValueError, TypeError, IndexError: The message names the level and the attribute that do
                not fit.

        >>> ns.NAG.from_grid(ns.example_scene(1000), [2, 8]).validate()
        """
        self._validate(needs_links=True)

    def _validate(self, needs_links: bool) -> None:
        for i in self.level_range:
            with naming(f"level {i}"):
                self[i].validate()
                if self[i].device != self.device:
                    raise ValueError(f"it is on {self[i].device}, but the NAG on {self.device}")
        for i in self.level_range[:-1]:
            if needs_links or "super_index" in self[i] or "sub" in self[i + 1]:
                with naming(f"the links between levels {i} and {i + 1}"):
                    _check_links(self[i], self[i + 1])

    def _selection(self) -> Selection:
        return LazyLevels(self._levels, self.start_i_level).selection

    def get_super_index(self, high: int, low: int = 0, *, order: str = "id") -> Tensor:
        """Finds each node's ancestor in a higher level.

        Args:
            high: The level of the ancestors.
            low: The lower level. Level 0 usually holds voxels, and its `sub` lists the raw points
                in each. Pass `low=-1` to address those raw points.
            order: How raw points are numbered. With "id", entry `i` is for the point with the id
                `i`, and is -1 if the NAG lacks it. With "position", it is for `sub.points[i]`; use
                that in a batch, whose items repeat ids.

        Returns:
            The ancestors, int64, with an entry for each node of `low`.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 1, 2], [1, 0, 0]])
        >>> nag.get_super_index(2)
        tensor([1, 0, 0])
        """
        selection = self._selection()
        top, bottom = selection.span(high, low)
        ancestors = selection.ancestors(top, bottom)
        ids = _raw_order.ids_in_use(selection, bottom, order)
        return ancestors if ids is None else _raw_order.by_id(ancestors, ids)

    def unpool(self, values: Tensor, high: int, low: int = 0) -> Tensor | tuple[Tensor, Tensor]:
        """Gives each node the values of its ancestor, such as a superpoint's predicted class.

        Args:
            values: A row for each node of level `high`, `[N_high, ...]`.
            high: The level that the values are of.
            low: The lower level. Level 0 usually holds voxels, and its `sub` lists the raw points
                in each. Pass `low=-1` to address those raw points.

        Returns:
            The rows, `[N_low, ...]`. With `low=-1` it is `(ids, rows)`, for the raw points that the
            NAG holds, by ascending id.

        >>> voxels = T.GridSampling3D(1)(ns.Data(pos=torch.eye(3) * 9, sub=torch.tensor([7, 3, 5])))
        >>> nag = ns.NAG.from_partitions(voxels, [[0, 1, 1]])
        >>> nag.unpool(torch.tensor([2, 6]), high=1, low=-1)
        (tensor([3, 5, 7]), tensor([6, 6, 2]))
        """
        selection = self._selection()
        top, bottom = selection.span(high, low)
        if not isinstance(values, Tensor):
            raise TypeError(f"values must be a tensor, not {type(values).__name__}")
        if values.shape[:1] != (count := self[high].num_nodes,):
            raise ValueError(f"values is {list(values.shape)}, but level {high} has {count} nodes")
        ancestors = selection.ancestors(top, bottom)
        if bottom >= 0:
            return gather_rows([values], ancestors)[0]
        ids, order = _raw_order.ascending(selection.sub()[1].long())
        rows = gather_rows([values], ancestors[order])[0]
        return (ids, rows) if low < 0 else rows

    def get_sub_size(self, high: int, low: int = 0) -> Tensor:
        """Counts each node's descendants in a lower level.

        Args:
            high: The level whose nodes are measured.
            low: The lower level. Level 0 usually holds voxels, and its `sub` lists the raw points
                in each. Pass `low=-1` to address those raw points.

        Returns:
            The counts, int64 `[N_high]`.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> nag.get_sub_size(1)
        tensor([2, 1])
        """
        selection = self._selection()
        return selection.sub_sizes(*selection.span(high, low))

    def get_sampling(
        self,
        high: int = 1,
        low: int = 0,
        n_max: int = 32,
        n_min: int = 1,
        mask: Any = None,
        return_pointers: bool = False,
        *,
        order: str = "id",
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Draws some descendants of each node at random, as `sparse_sample` does.

        Args:
            high: The level of the segments to draw from.
            low: The lower level. Level 0 usually holds voxels, and its `sub` lists the raw points
                in each. Pass `low=-1` to address those raw points.
            n_max: The most to draw from a segment. The count grows towards it with the segment's
                size.
            n_min: The fewest to draw from a segment, unless it has fewer.
            mask: The nodes of `low` that may be drawn, as indices or a boolean mask. By default
                all.
            return_pointers: Also gives where each segment's draws begin.
            order: How `mask` and the result number raw points, as in `get_super_index`.

        Returns:
            The nodes that were drawn, grouped by segment, int64 `[K]`. With `return_pointers` it is
            `(idx, pointers)`, where `pointers` is int64 `[N_high + 1]`.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> nag.get_sampling(high=1, low=0, n_max=1).shape
        torch.Size([2])
        """
        selection = self._selection()
        top, bottom = selection.span(high, low)
        ancestors = selection.ancestors(top, bottom)
        ids = _raw_order.ids_in_use(selection, bottom, order)
        if ids is None:
            idx, pointers = sparse_sample(ancestors, n_max, n_min, mask)
        else:
            mask = None if mask is None else as_selector(mask, "mask").to(ids.device)
            idx, pointers = _raw_order.sample_by_id(ancestors, ids, n_max, n_min, mask)
        if not return_pointers:
            return idx
        childless_at_end = self[high].num_nodes + 1 - len(pointers)
        return idx, torch.cat([pointers, pointers[-1:].expand(max(childless_at_end, 0))])

    def select(self, i_level: int, idx: Any) -> "Self":
        """Keeps some nodes of one level, with their descendants, their ancestors and the edges
        among them.

        Args:
            i_level: The level to choose from.
            idx: The nodes to keep. An int, a slice, a list, an array or a tensor of distinct
                indices, or a boolean mask.

        Returns:
            A new NAG. Level `i_level` is in the order of `idx`, and the others keep their order.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> nag.select(1, [0]).num_points
        [2, 1]
        """
        levels = select_levels(self._levels, self.start_i_level, operator.index(i_level), idx)
        return type(self)(levels, self.start_i_level)

    def add_keys_to(
        self,
        level: int | str,
        keys: str | Sequence[str] | None,
        to: str = "x",
        strict: bool = True,
        delete_after: bool = False,
    ) -> None:
        """Appends attributes as columns of another on some levels, in place.

        Args:
            level: A level's number, "all", "2+" for level 2 and above, or "2-" for level 2 and
                below.
            keys: The attributes to append, each `[N]` or `[N, C]`. None appends nothing.
            to: The attribute that grows. It is made if it is absent.
            strict: Raises an error for an absent key, which is otherwise skipped.
            delete_after: Removes the attributes that were appended.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> nag.add_keys_to("1+", "pos")
        >>> nag[1].x.shape
        torch.Size([2, 3])
        """
        changed = {
            i: copy.copy(self[i])
            for i in addressed(str(checked_level(level)), self.start_i_level, self.end_i_level + 1)
        }
        for i, data in changed.items():
            with naming(f"level {i}"):
                data.add_keys_to(keys, to, strict, delete_after)
        for i, data in changed.items():
            vars(self[i]).update(vars(data))

    @staticmethod
    def from_partitions(data: Data, partitions: Sequence[Any]) -> "NAG":
        """Builds a NAG from segments of your own.

        The levels above get the points' mean positions and colours, histograms of their labels,
        their merged instances, and the edges that join different segments. A histogram has a bin
        for each label up to the largest, and negative labels are left out.

        Args:
            data: The points, which become level 0.
            partitions: For each new level, an integer label for each node of the level below. Nodes
                with the same label get the same parent.

        Returns:
            A NAG with one more level than `partitions` has entries, or a `NAGBatch` for a `Batch`.

        >>> ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1], [0, 0]]).num_points
        [3, 2, 1]
        """
        return wrap_levels(_hierarchy.from_partitions(data, partitions), 0)

    @staticmethod
    def from_grid(data: Data, sizes: Sequence[float], *, absolute: bool = False) -> "NAG":
        """Builds a NAG from nested grids, with edges between cells that touch.

        The levels above get the attributes that `from_partitions` gives them.

        Args:
            data: The points, with `pos` `[N, D]`. They become level 0.
            sizes: The side of a cell for each new level, in growing order.
            absolute: Lays the cells on `pos + pos_offset`, so that the files of a survey share
                them.

        Returns:
            A NAG with one more level than `sizes` has entries, or a `NAGBatch` for a `Batch`.

        >>> ns.NAG.from_grid(ns.Data(pos=torch.eye(3)), sizes=[1, 10]).num_points
        [3, 3, 1]
        """
        return wrap_levels(_hierarchy.from_grid(data, sizes, absolute), 0)

    @staticmethod
    def from_cloud(
        data: Data,
        preset: str = "indoor",
        *,
        progress: Callable[[list[Any]], Iterable[Any]] | None = None,
        **overrides: Any,
    ) -> "NAG":
        """Builds superpoints, their features and their graphs from a raw cloud.

        The NAG is in metres. The units that a LAS file states are converted, and degrees are
        refused.

        Args:
            data: The points, with `pos` `[N, 3]`, and with `rgb` and `y` if there are any.
            preset: "indoor" or "aerial".
            progress: Wraps the list of steps to show progress, as `tqdm` does.
            **overrides: The preset's settings to change, such as `voxel`, `knn`, `num_classes`,
                `ground_model`, `pcp_regularization`, `pcp_cutoff`, `graph_gap`, `graph_k_max` and
                `graph_legacy`. The manual's page "Superpoints" lists them all under "Tuning".

        Returns:
            A NAG whose level 0 holds voxels, and whose other levels hold superpoints.

        >>> ns.NAG.from_cloud(ns.example_scene(5000), "aerial", pcp_cutoff=[5, 20, 50]).num_levels
        4
        """
        from ..transforms._presets import from_cloud

        return from_cloud(data, preset, progress, overrides)

    @overload
    def oracle(self, level: int, num_classes: int | None = None) -> Oracle: ...
    @overload
    def oracle(self, level: None = None, num_classes: int | None = None) -> dict[int, Oracle]: ...
    def oracle(self, level: int | None = None, num_classes: int | None = None) -> Any:
        """Scores the best labelling that a level allows, in which each segment has its commonest
        label.

        The lowest level needs `y`: integer labels `[N]`, or histograms `[N, classes]`.

        Args:
            level: The level to score, by default each.
            num_classes: Labels of this or more count for nothing. By default all count.

        Returns:
            The named tuple `(accuracy, miou)`, in percent. Without `level`, a dict of those by
            level.

        >>> points = ns.Data(pos=torch.zeros(4, 3), y=torch.tensor([0, 0, 1, 1]))
        >>> ns.NAG.from_partitions(points, [[0, 0, 0, 1]]).oracle(1).accuracy
        75.0
        """
        if level is None:
            return {i: self.oracle(i, num_classes) for i in self.level_range}
        low = self.start_i_level
        ancestors = self.get_super_index(low + self._position(level), low)
        return oracle_of(self[low].y, ancestors, self[level].num_nodes, num_classes)

    def save(
        self,
        path: str | PathLike[str],
        layout: str = "v3",
        fp_dtype: torch.dtype | None = None,
        pos_dtype: torch.dtype | None = None,
        *,
        y_to_csr: bool = True,
        rgb_to_byte: bool = False,
    ) -> None:
        """Writes an HDF5 file, which `load` and Superpoint Transformer read.

        Args:
            path: The file to write. It appears whole or not at all.
            layout: "v2" or "v3", for that version of Superpoint Transformer.
            fp_dtype: A type for the floats other than `pos`, `pos_offset` and float64 records,
                such as `gps_time`. By default each keeps its own, and nothing is lost.
            pos_dtype: A type for `pos`. By default it keeps its own.
            y_to_csr: Stores histograms of labels as sparse rows, which takes less room.
            rgb_to_byte: Stores colours as uint8.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> nag.save("scene.h5", layout="v2")
        >>> ns.NAG.load("scene.h5").equal(nag)
        True
        """
        from ..io._hdf5_write import save_nag

        save_nag(self, path, layout, fp_dtype, pos_dtype, y_to_csr, rgb_to_byte)

    @staticmethod
    def load(
        path: str | PathLike[str],
        low: int | None = None,
        high: int | None = None,
        keys: list[str] | None = None,
        keys_low: list[str] | None = None,
        *,
        idx: Any = None,
        non_fp_to_long: bool = True,
        rgb_to_float: bool = False,
    ) -> "NAG":
        """Reads an HDF5 file that `save` or Superpoint Transformer wrote, or a part of it.

        Args:
            path: The file.
            low: The lowest level to read, by default the file's lowest.
            high: The highest level to read, by default the file's highest. A negative one counts
                from the top.
            keys: The attributes to read, by default all.
            keys_low: The attributes to read in level `low`, by default `keys`.
            idx: The nodes of level `low` to keep, as for `select`. By default all.
            non_fp_to_long: Gives integers the type that they were saved from, or int64 in a file of
                Superpoint Transformer. Otherwise they keep the narrow type that they are stored in.
            rgb_to_float: Gives colours as float32 from 0 to 1.

        Returns:
            A NAG that starts at level `low`, or a `NAGBatch` if one was saved.

        >>> ns.NAG.from_grid(ns.Data(pos=torch.eye(3)), [1, 10]).save("scene.h5")
        >>> ns.NAG.load("scene.h5", low=1).start_i_level
        1
        """
        from ..io._hdf5_read import load_nag

        nag = load_nag(path, low, high, keys, keys_low, non_fp_to_long, rgb_to_float)
        return nag if idx is None else nag.select(nag.start_i_level, idx)


def _check_links(below: Data, above: Data) -> None:
    parents, sub = below.super_index, above.sub
    if parents is None and sub is None:
        raise ValueError("there is neither a super_index nor a sub")
    if parents is not None:
        check_indices(parents, above.num_nodes, "super_index")
    if sub is not None:
        if not isinstance(sub, Cluster):
            raise TypeError(f"sub must be a Cluster, not {type(sub).__name__}")
        if sub.num_items != below.num_nodes:
            raise ValueError(f"sub holds {sub.num_items} nodes, but there are {below.num_nodes}")
        check_indices(sub.points, below.num_nodes, "sub.points")
        # Quicker than to_super_index(), which is left to word the error.
        implied = sub.pointers.new_full([sub.num_items], -1)
        implied.scatter_(0, sub.points.long(), _ragged.owners(sub.pointers, sub.num_items))
        if parents is None or not torch.equal(parents.long(), implied):
            implied = sub.to_super_index()
            if parents is not None:
                raise ValueError("super_index and sub disagree")
        parents = implied
    if isinstance(below, Batch) and isinstance(above, Batch):
        if below.num_graphs != above.num_graphs:
            raise ValueError(f"one has {below.num_graphs} items and the other {above.num_graphs}")
        if not same(above.batch.long()[parents.long()], below.batch.long()):
            raise ValueError("they join nodes of different batch items")


class NAGBatch(NAG):
    """Several NAGs as one. `collate` and `from_nag_list` make one.

    Args:
        levels: A `Batch` for each level, all of the same items.
        start_i_level: The number of the first of them.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> ns.collate([nag, nag])[1].batch
    tensor([0, 0, 1, 1])
    """

    @property
    def num_graphs(self) -> int:
        """The count of items in the batch."""
        return self._levels[0].num_graphs

    @staticmethod
    def from_nag_list(nags: Sequence[NAG]) -> "NAGBatch":
        """Concatenates NAGs level by level, and shifts the links between the levels.

        Args:
            nags: At least one NAG, all with the same levels. A batch among them gives its own
                items.

        Returns:
            A `NAGBatch`.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> ns.NAGBatch.from_nag_list([nag, nag])[0].super_index
        tensor([0, 0, 1, 2, 2, 3])
        """
        flat: list[NAG] = []
        for nag in nags:
            if not isinstance(nag, NAG):
                raise TypeError(f"items must be NAGs, not {type(nag).__name__}")
            flat += nag.to_nag_list() if isinstance(nag, NAGBatch) else [nag]
        if not flat:
            raise ValueError("a batch needs at least one item")
        span = flat[0].level_range
        for i, nag in enumerate(flat):
            if nag.level_range != span:
                raise ValueError(f"item {i} has levels {[*nag.level_range]}, but item 0 {[*span]}")
        starts = {i: starts_of([nag[i] for nag in flat]) for i in span}
        levels = []
        for i in span:
            with naming(f"level {i}"):
                items = [nag[i] for nag in flat]
                levels.append(concatenate(items, starts.get(i - 1), starts.get(i + 1)))
        return NAGBatch(levels, span.start)

    def to_nag_list(self) -> list[NAG]:
        """Takes the batch apart, and undoes its shifts.

        Returns:
            A NAG for each item.

        >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
        >>> ns.collate([nag, nag]).to_nag_list()[1].equal(nag)
        True
        """
        starts = {i: self[i].ptr.tolist() for i in self.level_range}
        levels = [
            separate(self[i], starts.get(i - 1), starts.get(i + 1))  # type: ignore[arg-type]
            for i in self.level_range
        ]
        return [NAG(item, self.start_i_level) for item in zip(*levels)]


def wrap_levels(levels: Sequence[Data], start: int) -> NAG:
    is_batch = all(isinstance(level, Batch) for level in levels)
    return (NAGBatch if is_batch else NAG)(levels, start)


def collate(items: Sequence[Any]) -> Any:
    """Makes a batch of a dataset's items. Pass it to a DataLoader as `collate_fn`.

    Args:
        items: NAGs or `Data`, or tuples, lists or dicts that hold them.

    Returns:
        A `NAGBatch` for NAGs and a `Batch` for `Data`, also inside tuples and dicts. Lists of them
        are joined into one batch. Other values are collated as PyTorch does.

    >>> from torch.utils.data import DataLoader
    >>> clouds = [ns.Data(pos=torch.rand(n, 3)) for n in (2, 1)]
    >>> next(iter(DataLoader(clouds, batch_size=2, collate_fn=ns.collate))).batch
    tensor([0, 0, 1])
    """
    if isinstance(items, (Data, NAG)):
        raise TypeError(f"items must be a list, not one {type(items).__name__}")
    first = items[0] if len(items) else None
    if isinstance(first, NAG):
        return NAGBatch.from_nag_list(items)
    if isinstance(first, Data) or first is None:
        return Batch.from_data_list(items)
    if isinstance(first, list) and all(isinstance(entry, (NAG, Data)) for entry in first):
        return collate([entry for item in items for entry in item])
    if isinstance(first, dict):
        return {key: collate([item[key] for item in items]) for key in first}
    if isinstance(first, (list, tuple)):
        fields = [collate(field) for field in zip(*items, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else type(first)(fields)
    return torch.utils.data.default_collate(list(items))
