"""Transforms that thin nodes and edges."""

from typing import Any

import torch

from .._selection import _raw_order
from .._selection._index import as_selector
from .._selection._selection import Selection
from ..data.nag import NAG
from ..ops.group import consecutive_cluster
from ..ops.sample import sparse_sample
from . import _check, _steps
from ._levels import per_level
from .base import IndexSampler, LevelWise


def _as_list(value: Any) -> tuple[list[Any], bool]:
    """The values, and whether there is one for each level."""
    return (value, True) if isinstance(value, list) else ([value], False)


class Shuffle(IndexSampler):
    """Puts the nodes in a uniformly random order. In a batch, each stays in its item.

    >>> T.Shuffle()(ns.Data(y=torch.arange(4))).y.sort().values
    tensor([0, 1, 2, 3])
    """

    def _sample(self, selection: Selection) -> None:
        level = selection.level(0)
        keys = torch.ops.nagsample._random_bits(level.size, None, level.device)
        selection.select(0, consecutive_cluster(keys)[1], ascending=False)


class SampleSubNodes(IndexSampler):
    """Samples the nodes of level `low` within each node of `high`, as `sparse_sample` does.

    They come grouped by segment. A `low` just below the NAG thins the lowest level's `sub`;
    `mask` then goes by the raw points' ids or positions, as `order` says.

    >>> nag = ns.NAG.from_partitions(ns.example_scene(100), [torch.arange(100) // 50])
    >>> T.SampleSubNodes(n_max=8, n_min=8)(nag).num_points
    [16, 2]
    """

    _IN_TYPE = NAG
    order: str | None = None  # For pickles that have none.

    def __init__(
        self,
        high: int = 1,
        low: int = 0,
        n_max: int = 32,
        n_min: int = 16,
        mask: Any = None,
        *,
        order: str | None = None,
    ) -> None:
        self.high = _check.integer("high", high)
        self.low = _check.integer("low", low, -1, high if high >= 0 else float("inf"))
        self.n_max = _check.integer("n_max", n_max, 0)
        self.n_min = _check.integer("n_min", n_min)
        _check.quota(n_max, n_min)
        self.mask = None if mask is None else as_selector(mask, "mask")
        self.order = _raw_order.checked_order(order)

    def _sample(self, selection: Selection) -> None:
        mask = None if self.mask is None else self.mask.to(selection.levels[0].device)
        if mask is not None and self.high != self.low:
            bottom = selection.span(self.high, self.low)[1]
            if (ids := _raw_order.ids_in_use(selection, bottom, self.order)) is not None:
                mask = _raw_order.mask_by_position(mask, ids)
        _steps.thin(selection, self.high, self.low, self.n_max, self.n_min, mask)


def checked_ratio(name: str, ratio: Any) -> float:
    if not 0 <= _check.number(name, ratio) < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {ratio}")
    return float(ratio)


class SampleSegments(IndexSampler):
    """Drops a share of the nodes of each level, from the top down to level 1.

    `ratio` is one number, or a list that starts at level 1. `by_size` and `by_class` favour large
    segments and rare classes, faintly; with `proportional`, strongly.

    >>> nag = ns.NAG.from_partitions(ns.example_scene(100), [torch.arange(100) // 10])
    >>> T.SampleSegments(ratio=0.2)(nag).num_points
    [80, 8]
    """

    _IN_TYPE = NAG

    def __init__(
        self,
        ratio: float | list[float] = 0.2,
        by_size: bool = False,
        by_class: bool = False,
        *,
        proportional: bool = False,
    ) -> None:
        self.ratio = _check.each(checked_ratio, "ratio", ratio)
        self.by_size = _check.flag("by_size", by_size)
        self.by_class = _check.flag("by_class", by_class)
        self.proportional = _check.flag("proportional", proportional)

    def _settings(self) -> _steps.Drop:
        return _steps.Drop(*_as_list(self.ratio), self.by_size, self.by_class, self.proportional)

    def _sample(self, selection: Selection) -> None:
        _steps.drop_segments(selection, self._settings())


class SampleEdges(LevelWise, IndexSampler):
    """Samples each node's outgoing edges, as `sparse_sample` does. They come grouped by source.

    A negative bound skips the level.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.SampleEdges(level=1, n_min=2, n_max=2)(nag)[1].edge_index[0].bincount().max()
    tensor(2)
    """

    def __init__(
        self, level: int | str = "1+", n_min: int | list[int] = 16, n_max: int | list[int] = 32
    ) -> None:
        super().__init__(level)
        self.n_min = _check.each(_check.integer, "n_min", n_min)
        self.n_max = _check.each(_check.integer, "n_max", n_max)
        lists = [bounds for bounds in (self.n_min, self.n_max) if isinstance(bounds, list)]
        levels = range(len(lists[0]) if lists else 1)
        for least, most in zip(
            per_level("n_min", self.n_min, levels), per_level("n_max", self.n_max, levels)
        ):
            _check.quota(most, max(least, 0))

    def _sample(self, selection: Selection) -> None:
        present = range(selection.start, selection.start + len(selection.levels))
        for position, n_min, n_max in self._each_level(present, n_min=self.n_min, n_max=self.n_max):
            if min(n_min, n_max) >= 0 and selection.levels[position].edge_index.numel():
                level = selection.level(position)
                level.pick_edges(sparse_sample(level.edge_index[0], n_max, n_min)[0])


class RestrictSize(IndexSampler):
    """Cuts the nodes, then the edges, to a uniform subset of that size. 0 or less is no limit.

    >>> T.RestrictSize(num_nodes=10)(ns.example_scene(100)).num_nodes
    10
    """

    def __init__(self, num_nodes: int = 0, num_edges: int = 0) -> None:
        self.num_nodes = _check.integer("num_nodes", num_nodes)
        self.num_edges = _check.integer("num_edges", num_edges)

    def _sample(self, selection: Selection) -> None:
        _steps.restrict(selection, 0, self.num_nodes, self.num_edges)


class NAGRestrictSize(LevelWise, IndexSampler):
    """`RestrictSize` on levels of a NAG, from the lowest up.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.NAGRestrictSize(level=1, num_nodes=10)(nag)[1].num_nodes
    10
    """

    def __init__(
        self,
        level: int | str = "1+",
        num_nodes: int | list[int] = 0,
        num_edges: int | list[int] = 0,
    ) -> None:
        super().__init__(level)
        self.num_nodes = _check.each(_check.integer, "num_nodes", num_nodes)
        self.num_edges = _check.each(_check.integer, "num_edges", num_edges)

    def _settings(self) -> _steps.Cap:
        return _steps.Cap(str(self.level), *_as_list(self.num_nodes), *_as_list(self.num_edges))

    def _sample(self, selection: Selection) -> None:
        _steps.restrict_levels(selection, self._settings())


class NAGSelectByKey(IndexSampler):
    """Selects the nodes of a level by a boolean attribute, or by its negation.

    Where that is missing or is no mask of the nodes, `strict` raises; otherwise nothing is done.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> nag[1].is_val = torch.tensor([True, False])
    >>> T.NAGSelectByKey("is_val", level=1)(nag).num_points
    [2, 1]
    """

    _IN_TYPE = NAG

    def __init__(
        self,
        key: str | None = None,
        level: int = 0,
        negation: bool = False,
        strict: bool = True,
        delete_after: bool = True,
    ) -> None:
        self.key = _check.key("key", key)
        self.level = _check.integer("level", level)
        self.negation = _check.flag("negation", negation)
        self.strict = _check.flag("strict", strict)
        self.delete_after = _check.flag("delete_after", delete_after)

    def _sample(self, selection: Selection) -> None:
        position = selection.position(self.level, "level")
        level = selection.level(position)
        mask = level.get(self.key)
        if mask is None or mask.dtype != torch.bool or mask.dim() != 1:
            if not self.strict:
                return
            found = (
                "is no node attribute" if mask is None else f"is {mask.dtype} {list(mask.shape)}"
            )
            raise ValueError(f"{self.key!r} must be a mask of level {self.level}, but {found}")
        if self.delete_after:
            level.remove(self.key)
        selection.select(position, (mask != self.negation).nonzero()[:, 0], ascending=True)
