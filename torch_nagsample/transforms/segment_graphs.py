"""Graphs between the segments of a level, by the distance between their nearest points."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import naming
from ..data._edge_lists import trim_edges
from ..data.csr import InstanceData
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.geometry import segment_anchors, subedge_offsets
from ..ops.graph import lift_edges, rank_edges, table_edges
from ..ops.group import aggregate, group_by
from ..ops.neighbors import nearest_neighbors
from ..ops.select import gather_rows
from . import _check
from ._check import COUNT, FLAG, INTEGER, LEGACY, PROBABILITY, Setting
from ._clouds import lengths, needed, positions
from ._levels import per_level
from .adjacency import ConnectIsolated, with_edges
from .base import Transform

_OFFSET_KEYS = ("mean_off", "std_off", "mean_dist")
_OFFSET_RULES = ["se_ratio", "se_min", "margin", "halfspace_filter", "bbox_filter"]
_OFFSET_RULES += ["target_pc_flip", "source_pc_sort"]
# Two segments touch if a point of one is among this many nearest neighbours of the other's points.
_TOUCHING_NEIGHBORS = 10


def _rows(table: Tensor, idx: Tensor) -> Tensor:
    """`table[idx]`, which on the CPU is several times as fast this way."""
    return gather_rows([table], idx.flatten())[0].unflatten(0, idx.shape)


def _columns(pairs: Tensor, idx: Tensor) -> Tensor:
    return torch.stack(gather_rows(list(pairs), idx))


def _edges_to(index: Tensor) -> Tensor:
    """The trimmed edges from each row to the entries of `index` that are not negative."""
    return trim_edges(table_edges(index, index.shape[1])[0], len(index))[0]


class _Contacts(NamedTuple):
    """Pairs of neighbouring points, as `[2, pairs]`, and their squared distances."""

    points: Tensor
    squares: Tensor

    def closest(self, parents: Tensor, count: int) -> "_Contacts":
        """The closest pair between each two segments, with the lower segment's point first."""
        lifted, rows = lift_edges(self.points, parents)
        edges, places, _ = rank_edges(lifted, count)
        squares = _rows(self.squares, rows)
        least = aggregate(squares, places, "min", edges.shape[1])
        ties = (squares == _rows(least, places)).nonzero()[:, 0]
        rows, places = gather_rows([rows, places], ties)
        rows = aggregate(rows, places, "first", len(least))
        points = _columns(self.points, rows)
        is_in_order = _rows(parents, points[0]) == edges[0]
        return _Contacts(points.where(is_in_order, points.flip(0)), least)


class _Points:
    """A NAG's points in float32, and where the segments of `i_level` and above touch."""

    def __init__(self, nag: NAG, i_level: int, use_batch: bool, legacy: bool) -> None:
        self.nag, self.use_batch, pos = nag, use_batch, positions(nag[0])
        parents, items = nag.get_super_index(i_level), nag[i_level].batch if use_batch else None
        batch = None if items is None else items.long()[parents]
        if pos.dtype == torch.float64:
            pos = pos - (pos[:1] if batch is None else aggregate(pos, batch, "first")[batch])
        self.pos, self.contacts = pos.float(), None
        if not legacy:
            index, squares = nearest_neighbors(self.pos, _TOUCHING_NEIGHBORS, batch=batch)
            pairs = _Contacts(*table_edges(index, _TOUCHING_NEIGHBORS, squares))
            self.contacts = pairs.closest(parents, nag[i_level].num_nodes)


class _Segments:
    """The points of one level, grouped by segment.

    An edge's anchors are a point of each of its two segments, near each other. They are given as
    `[2, edges]` positions among the grouped points.
    """

    def __init__(self, points: _Points, i_level: int) -> None:
        level, self.parents = points.nag[i_level], points.nag.get_super_index(i_level)
        self.count, self.batch = level.num_nodes, level.batch if points.use_batch else None
        self.contacts = points.contacts
        self.pointers, self.order = group_by(self.parents, self.count)
        self.points = _rows(points.pos, self.order)
        self.axes = torch.stack(self.points.unbind(1))
        self.means, self.low, self.high = (
            aggregate(points.pos, self.parents, how, self.count) for how in ("mean", "min", "max")
        )
        self.centres = (self.low + self.high) * 0.5

    def anchors(self, edges: Tensor, cycles: int) -> Tensor:
        return segment_anchors(self.axes, self.pointers, edges, self.means, cycles)

    def _spt_candidates(self, gap: float, k_max: int) -> Tensor:
        sides = (self.high - self.low).amax(1)
        reach = float(sides.max()) + gap if len(sides) else 0
        index, squares = nearest_neighbors(self.centres, k_max, None, reach, self.batch)
        # Superpoint Transformer compares a squared distance with a length, and so misses pairs.
        is_near = squares <= (sides[:, None] + sides[index]) * 0.5 + 1.732 * gap
        return _edges_to(index.where(is_near, -1))

    def _candidates(self, gap: float, k_max: int, contacts: _Contacts) -> tuple[Tensor, Tensor]:
        """The edges that may be within `gap`, and their anchors, or -1 where they do not touch."""
        index, _ = nearest_neighbors(self.centres, k_max, batch=self.batch)
        near = _edges_to(index)
        between_boxes = _rows(self.low, near) - _rows(self.high, near.flip(0))
        is_near = lengths(torch.maximum(*between_boxes).clamp_(min=0)) <= gap
        near = _columns(near, is_near.nonzero()[:, 0])
        touching = contacts.closest(self.parents, self.count).points
        _, places = group_by(self.order, len(self.order))  # The inverse of that order.
        # Of two equal edges the later one is kept, which is the one with anchors.
        edges, kept = trim_edges(torch.cat([near, _rows(self.parents, touching)], 1), self.count)
        anchors = torch.cat([torch.full_like(near, -1), _rows(places, touching)], 1)
        return edges, _columns(anchors, kept)

    def within(self, gap: float, k_max: int, cycles: int) -> tuple[Tensor, Tensor]:
        """The edges between segments that come within `gap`, and their anchors."""
        k_max = min(k_max, self.count)
        if self.contacts is None:
            edges = self._spt_candidates(gap, k_max)
            anchors = self.anchors(edges, cycles)
        else:
            edges, anchors = self._candidates(gap, k_max, self.contacts)
            apart = (anchors[0] < 0).nonzero()[:, 0]
            anchors.index_copy_(1, apart, self.anchors(_columns(edges, apart), cycles))
        own, other = _rows(self.points, anchors)
        kept = (lengths(other - own) <= gap).nonzero()[:, 0]
        return _columns(edges, kept), _columns(anchors, kept)


class RadiusHorizontalGraph(Transform):
    """Links the segments that come near each other, on levels 1 and up, and describes each link.

    A segment is tested against all segments that it touches, and against those whose centres are
    nearest. Two segments touch if a point of one is among the 10 nearest neighbours of a point of
    the other. The first seven arguments may be lists with an entry for each level from 1.

    Args:
        k_min: A segment that gets no edge is linked to this many nearest others.
        k_max: How many segments with the nearest centres are tested.
        gap: The largest distance between the nearest points of two linked segments.
        se_ratio: The share of a segment's facing points that describe an edge.
        se_min: The fewest such points, if there are that many.
        cycles: The rounds of the search for two segments' nearest points.
        margin: The tolerance of the next two filters, as a distance.
        halfspace_filter: Whether to leave out points that lie past the segment's nearest point,
            as seen along the edge.
        bbox_filter: Whether to leave out points that have no part of the other segment opposite.
        target_pc_flip: Whether to flip the target's main axis where its points would otherwise be
            paired crosswise.
        source_pc_sort: Whether to pair the points of both segments along the source's main axis.
        keys: None, or all of "mean_off", "std_off" and "mean_dist".
        legacy: Whether to give Superpoint Transformer's edges, which miss many pairs within `gap`,
            above all of large segments.
        chunk_size, pca_on_cpu, verbose: Unused. Superpoint Transformer's lists pass them.

    Returns:
        A call gives the NAG with `edge_index`, as `[2, edges]` with `i < j`, and `edge_attr`, as
        `[edges, 7]` of float32. Its columns describe the offsets between the facing points: their
        mean (3), their standard deviation (3), and the square root of their mean length.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.RadiusHorizontalGraph(k_max=30, gap=[2, 8])(nag)[1].edge_attr.shape[1]
    7
    """

    k_min = k_max = COUNT.or_list()
    gap = margin = Setting(_check.number, 0).or_list()
    se_ratio = PROBABILITY.or_list()
    se_min = cycles = Setting(_check.integer, 1).or_list()
    halfspace_filter = bbox_filter = target_pc_flip = source_pc_sort = FLAG
    legacy = LEGACY
    _IN_TYPE = NAG

    def __init__(
        self,
        k_min: int | Sequence[int] = 1,
        k_max: int | Sequence[int] = 100,
        gap: float | Sequence[float] = 0,
        se_ratio: float | Sequence[float] = 0.2,
        se_min: int | Sequence[int] = 20,
        cycles: int | Sequence[int] = 3,
        margin: float | Sequence[float] = 0.2,
        chunk_size: Any = 100000,
        halfspace_filter: bool = True,
        bbox_filter: bool = True,
        target_pc_flip: bool = True,
        source_pc_sort: bool = False,
        keys: Sequence[str] | None = None,
        *,
        pca_on_cpu: bool = False,
        verbose: bool = False,
        legacy: bool = False,
    ) -> None:
        self.k_min, self.k_max, self.gap, self.se_ratio = k_min, k_max, gap, se_ratio
        self.se_min, self.cycles, self.margin, self.legacy = se_min, cycles, margin, legacy
        self.halfspace_filter, self.bbox_filter = halfspace_filter, bbox_filter
        self.target_pc_flip, self.source_pc_sort = target_pc_flip, source_pc_sort
        if keys is not None and set(_check.keys("keys", keys)) != set(_OFFSET_KEYS):
            raise ValueError(f"keys must be all of {_OFFSET_KEYS}, not {keys!r}")

    def _link(self, points: _Points, i_level: int) -> Data:
        def on_this_level(name: str) -> Any:
            value, levels = getattr(self, name), range(1, len(points.nag))
            # A partition that ends early leaves the last entries unused.
            entries = value[: len(levels)] if isinstance(value, list) else value
            return per_level(name, entries, levels)[i_level - 1]

        k_min, k_max, gap, cycles = map(on_this_level, ("k_min", "k_max", "gap", "cycles"))
        rules = {name: on_this_level(name) for name in _OFFSET_RULES}
        level, segments = points.nag[i_level], _Segments(points, i_level)
        near, anchors = segments.within(gap, k_max, cycles)
        edges = ConnectIsolated(k_min)._process(with_edges(level, near, None)).edge_index
        anchors = torch.cat(
            [anchors, segments.anchors(edges[:, near.shape[1] :].sort(0).values, cycles)], 1
        )
        edges, kept = trim_edges(edges, level.num_nodes)
        offsets = subedge_offsets(
            segments.axes, segments.pointers, edges, _columns(anchors, kept), **rules
        )
        return with_edges(level, edges, offsets)

    def _process(self, nag: NAG) -> NAG:
        levels = [copy.copy(nag[0])]
        if len(nag) > 1:
            points = _Points(nag, 1, True, self.legacy)
            for i in range(1, len(nag)):
                with naming(f"level {i}"):
                    levels.append(self._link(points, i))
        return wrap_levels(levels, 0)


class OnTheFlyInstanceGraph(Transform):
    """Builds the graph on which panoptic segmentation clusters segments, and its training targets.

    Args:
        level: The level of the graph. None or below 0 turns the step off.
        num_classes: Labels from this one up, and negative ones, are void.
        adjacency_mode: "available" takes the level's own edges. "radius" or "radius-atomic" links
            segments as `RadiusHorizontalGraph` does, and "radius-centroid" links their `pos`.
        k_max: How many nearest segments are tested.
        radius: The largest distance that an edge spans.
        use_batch: Whether edges stay within batch items.
        centroid_mode: How nodes are weighted in an object's centre, as in
            `InstanceData.estimate_centroid`.
        centroid_level: The level whose nodes give those centres.
        smooth_affinity: Whether affinities follow the overlaps with objects. Otherwise they are
            0 or 1.
        legacy: As for `RadiusHorizontalGraph`.

    Returns:
        A call gives the NAG with `obj_edge_index` on that level, as `[2, edges]`. If the level has
        `obj`, it also gets `obj_edge_affinity`, as `[edges]`, and `obj_pos`, as `[nodes, 3]`.

    >>> cloud = ns.Data(pos=torch.eye(3), obj=torch.tensor([0, 0, 1]), y=torch.tensor([2, 2, 5]))
    >>> nag = ns.NAG.from_partitions(T.GridSampling3D(0.1)(cloud), [[0, 1, 2]])
    >>> T.OnTheFlyInstanceGraph(level=1, num_classes=13, radius=2)(nag)[1].obj_edge_affinity
    tensor([1., 0., 0.])
    """

    level = INTEGER.or_none()
    num_classes = COUNT.or_none()
    adjacency_mode = Setting(
        _check.choice, ("available", "radius", "radius-atomic", "radius-centroid")
    )
    k_max = centroid_level = COUNT
    radius = Setting(_check.number, 0)
    centroid_mode = Setting(_check.choice, InstanceData._CENTROID_MODES)
    use_batch = smooth_affinity = FLAG
    legacy = LEGACY
    _IN_TYPE = NAG

    def __init__(
        self,
        level: int | None = 1,
        num_classes: int | None = None,
        adjacency_mode: str = "radius",
        k_max: int = 30,
        radius: float = 1,
        use_batch: bool = True,
        centroid_mode: str = "iou",
        centroid_level: int = 1,
        smooth_affinity: bool = True,
        *,
        legacy: bool = False,
    ) -> None:
        self.level, self.num_classes, self.adjacency_mode = level, num_classes, adjacency_mode
        self.k_max, self.radius, self.use_batch, self.legacy = k_max, radius, use_batch, legacy
        self.centroid_mode, self.centroid_level = centroid_mode, centroid_level
        self.smooth_affinity = smooth_affinity

    def _edges(self, nag: NAG, i_level: int) -> Tensor:
        level = nag[i_level]
        batch = level.batch if self.use_batch else None
        if self.adjacency_mode == "available":
            return trim_edges(needed(level, "edge_index"), level.num_nodes)[0]
        if self.adjacency_mode == "radius-centroid":
            index, _ = nearest_neighbors(positions(level), self.k_max, None, self.radius, batch)
            return _edges_to(index)
        points = _Points(nag, i_level, self.use_batch, self.legacy)
        return _Segments(points, i_level).within(self.radius, self.k_max, 3)[0]

    def _centroids(self, nag: NAG, level: Data) -> Tensor:
        """The centre of each node's main object, or the node's own position if it has none."""
        source = nag[min(self.centroid_level, nag.end_i_level)]
        if not isinstance(source.obj, InstanceData):
            raise ValueError(f"centroid_level is {self.centroid_level}, which has no instances")
        centroids, objects = source.obj.estimate_centroid(positions(source), self.centroid_mode)
        majors, own = level.obj._major_of_valid(self.num_classes), positions(level)
        if len(objects) == 0:
            return own
        rows = torch.searchsorted(objects, majors).clamp(max=len(objects) - 1)
        return centroids[rows].where((objects[rows] == majors)[:, None], own)

    def _process(self, nag: NAG) -> NAG:
        out = wrap_levels([copy.copy(level) for level in nag], nag.start_i_level)
        if self.level is None or self.level < 0:
            return out
        level = out[self.level]
        level.set("obj_edge_index", edges := self._edges(nag, self.level), "global")
        if isinstance(level.obj, InstanceData):
            _, affinity = level.obj.instance_graph(edges, self.num_classes, self.smooth_affinity)
            level.set("obj_edge_affinity", affinity, "global")
            level.set("obj_pos", self._centroids(nag, level), "node")
        return out
