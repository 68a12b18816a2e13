"""Transforms that keep a subset of the nodes or edges."""

from typing import Any

import torch

from .._selection import _raw_order
from .._selection._index import as_selector
from .._selection._selection import Selection
from ..data.nag import NAG
from ..ops.group import consecutive_cluster
from ..ops.sample import random_bits, sparse_sample
from . import _check, _steps
from ._check import COUNT, FLAG, INTEGER, KEY, Setting
from ._levels import per_level
from .base import IndexSampler, LevelWise


def _as_list(value: Any) -> tuple[list[Any], bool]:
    """The values as a list, and whether they were given as one for each level."""
    return (value, True) if isinstance(value, list) else ([value], False)


class Shuffle(IndexSampler):
    """Puts the nodes in a uniformly random order. In a batch, each stays in its item.

    Returns:
        A call gives the `Data` with its rows reordered and its edges renumbered.

    >>> T.Shuffle()(ns.Data(y=torch.arange(4))).y.sort().values
    tensor([0, 1, 2, 3])
    """

    def _sample(self, selection: Selection) -> None:
        level = selection.level(0)
        keys = random_bits(level.size, None, level.device)
        selection.select(0, consecutive_cluster(keys)[1], ascending=False)


class SampleSubNodes(IndexSampler):
    """Samples the nodes of one level within each segment of a higher one.

    A segment with `s` nodes keeps `floor(n_max * tanh(s / n_max))` of them, as in `sparse_sample`.

    Args:
        high: The level of the segments.
        low: The level to sample. Level 0 usually holds voxels, and its `sub` lists the raw points
            in each. Pass -1 to sample those raw points.
        n_max: The most nodes that a segment keeps. With 0, it keeps `round(sqrt(s))`.
        n_min: The fewest that it keeps, if it has that many.
        mask: The nodes that may be drawn, as `[nodes]` booleans or as indices.
        order: How `mask` names raw points: by their "id", or by their "position" in `sub.points`.

    Returns:
        A call gives the smaller NAG, with the nodes of `low` grouped by segment.

    >>> nag = ns.NAG.from_partitions(ns.example_scene(100), [torch.arange(100) // 50])
    >>> T.SampleSubNodes(n_max=8, n_min=8)(nag).num_points
    [16, 2]
    """

    high = INTEGER
    low = Setting(_check.integer, -1)
    n_max = n_min = COUNT
    mask = Setting(lambda name, mask: as_selector(mask, name)).or_none()
    order = Setting(_check.choice, ("id", "position"))
    _IN_TYPE = NAG

    def __init__(
        self,
        high: int = 1,
        low: int = 0,
        n_max: int = 32,
        n_min: int = 16,
        mask: Any = None,
        *,
        order: str = "id",
    ) -> None:
        self.high, self.low, self.n_max, self.n_min = high, low, n_max, n_min
        self.mask, self.order = mask, order
        _check.integer("low", low, -1, high if high >= 0 else float("inf"))
        _check.quota(n_max, n_min)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Before 0.4, a mask without an order went by position.
        vars(self).update(state, order=state.get("order") or "position")

    def _sample(self, selection: Selection) -> None:
        mask = None if self.mask is None else self.mask.to(selection.levels[0].device)
        if mask is not None and self.high != self.low:
            bottom = selection.span(self.high, self.low)[1]
            if (ids := _raw_order.ids_in_use(selection, bottom, self.order)) is not None:
                mask = _raw_order.mask_by_position(mask, ids)
        _steps.thin(selection, self.high, self.low, self.n_max, self.n_min, mask)


def _ratio(name: str, ratio: Any) -> float:
    if not 0 <= _check.number(name, ratio) < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {ratio}")
    return float(ratio)


class SampleSegments(IndexSampler):
    """Drops a random share of the segments of each level, from the top down to level 1.

    The share is of a whole batch's segments, so its items may lose more or fewer.

    Args:
        ratio: The share to drop, from 0 to below 1, or a list of shares that starts at level 1.
        by_size: Whether large segments are more likely to stay.
        by_class: Whether segments that hold a rare class are more likely to stay.
        proportional: Whether those chances are in proportion to the weights. False gives
            Superpoint Transformer's rule, under which the weights have almost no effect.

    Returns:
        A call gives the NAG without those segments and the nodes below them.

    >>> nag = ns.NAG.from_partitions(ns.example_scene(100), [torch.arange(100) // 10])
    >>> T.SampleSegments(ratio=0.2)(nag).num_points
    [80, 8]
    """

    ratio = Setting(_ratio).or_list()
    by_size = by_class = proportional = FLAG
    _IN_TYPE = NAG

    def __init__(
        self,
        ratio: float | list[float] = 0.2,
        by_size: bool = False,
        by_class: bool = False,
        *,
        proportional: bool = True,
    ) -> None:
        self.ratio, self.by_size, self.by_class = ratio, by_size, by_class
        self.proportional = proportional

    def _settings(self) -> _steps.Drop:
        return _steps.Drop(*_as_list(self.ratio), self.by_size, self.by_class, self.proportional)

    def _sample(self, selection: Selection) -> None:
        _steps.drop_segments(selection, self._settings())


class SampleEdges(LevelWise, IndexSampler):
    """Samples each node's outgoing edges, by the rule of `sparse_sample`.

    Args:
        level: The levels to change: a number, "all", "i+" or "i-".
        n_min, n_max: The fewest and the most edges that a node keeps. Each may be a list with an
            entry for each of those levels. A negative one skips the level.

    Returns:
        A call gives the NAG with the edges that are kept, grouped by source.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.SampleEdges(level=1, n_min=2, n_max=2)(nag)[1].edge_index[0].bincount().max()
    tensor(2)
    """

    n_min = n_max = INTEGER.or_list()

    def __init__(
        self, level: int | str = "1+", n_min: int | list[int] = 16, n_max: int | list[int] = 32
    ) -> None:
        self.level, self.n_min, self.n_max = level, n_min, n_max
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
    """Caps the number of nodes, and then of edges, by keeping a uniform random subset.

    The caps are for a whole batch, as they are meant to bound its memory.

    Args:
        num_nodes, num_edges: The most to keep. 0 or less is no limit.

    Returns:
        A call gives the smaller `Data`, with its rows in their old order.

    >>> T.RestrictSize(num_nodes=10)(ns.example_scene(100)).num_nodes
    10
    """

    num_nodes = num_edges = INTEGER

    def __init__(self, num_nodes: int = 0, num_edges: int = 0) -> None:
        self.num_nodes, self.num_edges = num_nodes, num_edges

    def _sample(self, selection: Selection) -> None:
        _steps.restrict(selection, 0, self.num_nodes, self.num_edges)


class NAGRestrictSize(LevelWise, IndexSampler):
    """Applies `RestrictSize` to levels of a NAG, from the lowest up.

    Args:
        level: The levels to change: a number, "all", "i+" or "i-".
        num_nodes, num_edges: The most to keep, or a list with an entry for each of those levels.
            0 or less is no limit.

    Returns:
        A call gives the smaller NAG.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.NAGRestrictSize(level=1, num_nodes=10)(nag)[1].num_nodes
    10
    """

    num_nodes = num_edges = INTEGER.or_list()

    def __init__(
        self,
        level: int | str = "1+",
        num_nodes: int | list[int] = 0,
        num_edges: int | list[int] = 0,
    ) -> None:
        self.level, self.num_nodes, self.num_edges = level, num_nodes, num_edges

    def _settings(self) -> _steps.Cap:
        return _steps.Cap(str(self.level), *_as_list(self.num_nodes), *_as_list(self.num_edges))

    def _sample(self, selection: Selection) -> None:
        _steps.restrict_levels(selection, self._settings())


class NAGSelectByKey(IndexSampler):
    """Keeps the nodes of a level that a boolean attribute marks.

    Args:
        key: The name of the `[nodes]` boolean attribute.
        level: The level that has it.
        negation: Whether to keep the unmarked nodes instead.
        strict: Whether it is an error if the attribute is missing or is no such mask. Otherwise
            nothing is done then.
        delete_after: Whether to remove the attribute.

    Returns:
        A call gives the NAG of those nodes, their descendants and their ancestors.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> nag[1].is_val = torch.tensor([True, False])
    >>> T.NAGSelectByKey("is_val", level=1)(nag).num_points
    [2, 1]
    """

    key = KEY
    level = INTEGER
    negation = strict = delete_after = FLAG
    _IN_TYPE = NAG

    def __init__(
        self,
        key: str | None = None,
        level: int = 0,
        negation: bool = False,
        strict: bool = True,
        delete_after: bool = True,
    ) -> None:
        self.key, self.level, self.negation = key, level, negation
        self.strict, self.delete_after = strict, delete_after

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
