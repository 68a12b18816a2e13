"""Graphs between the segments of a level, by the distance between their nearest points."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import naming
from ..data._edge_lists import trim_edges
from ..data.csr import InstanceData
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.group import aggregate, group_by
from ..ops.search import nearest_neighbors
from ..ops.select import gather_rows
from ..ops.shapes import segment_anchors, subedge_offsets
from . import _check
from ._clouds import lengths, needed, positions
from ._levels import per_level
from .adjacency import ConnectIsolated, with_edges
from .base import Transform

_OFFSET_KEYS = ("mean_off", "std_off", "mean_dist")


def _edges_to(index: Tensor, is_kept: Tensor) -> Tensor:
    sources, columns = (is_kept & (index >= 0)).nonzero().unbind(1)
    return trim_edges(torch.stack([sources, index[sources, columns]]), len(index))[0]


class _Segments:
    """The points of one level's segments, grouped."""

    def __init__(self, nag: NAG, i_level: int) -> None:
        pos, parents, count = (
            positions(nag[0]),
            nag.get_super_index(i_level),
            nag[i_level].num_nodes,
        )
        pos = (pos - pos[:1]).float() if pos.dtype == torch.float64 else pos
        self.pointers, order = group_by(parents, count)
        self.points = gather_rows([pos], order)[0]
        self.axes = self.points.T.contiguous()
        self.means, self.low, self.high = (
            aggregate(pos, parents, how, count) for how in ("mean", "min", "max")
        )

    def anchors(self, edges: Tensor, cycles: int) -> Tensor:
        return segment_anchors(self.axes, self.pointers, edges, self.means, cycles)

    def within(
        self, gap: float, k_max: int, cycles: int, batch: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The edges between segments that come within `gap`, and their anchors."""
        sides = (self.high - self.low).amax(1)
        reach = float(sides.max()) + gap if len(sides) else 0
        centres = (self.low + self.high) * 0.5
        index, squares = nearest_neighbors(centres, min(k_max, len(sides)), None, reach, batch)
        # Superpoint Transformer holds a squared distance against a length here.
        edges = _edges_to(index, squares <= (sides[:, None] + sides[index]) * 0.5 + 1.732 * gap)
        anchors = self.anchors(edges, cycles)
        own, other = (gather_rows([self.points], ends)[0] for ends in anchors)
        kept = (lengths(other - own) <= gap).nonzero()[:, 0]
        return edges[:, kept], anchors[:, kept]


class RadiusHorizontalGraph(Transform):
    """On levels 1 and up, links the segments that come within `gap`, and describes in `edge_attr`
    the offsets between their facing points. The first seven settings may be lists, by level.

    Edges have `i < j`. Their 7 columns are the mean of the offsets, their deviation, and the root
    of their mean length.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> T.RadiusHorizontalGraph(k_max=30, gap=[2, 8])(nag)[1].edge_attr.shape[1]
    7
    """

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
    ) -> None:
        self.k_min = _check.each(_check.integer, "k_min", k_min, 0)
        self.k_max = _check.each(_check.integer, "k_max", k_max, 0)
        self.gap = _check.each(_check.number, "gap", gap, 0)
        self.se_ratio = _check.each(_check.number, "se_ratio", se_ratio, 0, 1)
        self.se_min = _check.each(_check.integer, "se_min", se_min, 1)
        self.cycles = _check.each(_check.integer, "cycles", cycles, 1)
        self.margin = _check.each(_check.number, "margin", margin, 0)
        self.halfspace_filter = _check.flag("halfspace_filter", halfspace_filter)
        self.bbox_filter = _check.flag("bbox_filter", bbox_filter)
        self.target_pc_flip = _check.flag("target_pc_flip", target_pc_flip)
        self.source_pc_sort = _check.flag("source_pc_sort", source_pc_sort)
        if keys is not None and set(_check.keys("keys", keys)) != set(_OFFSET_KEYS):
            raise ValueError(f"keys must be all of {_OFFSET_KEYS}, not {keys!r}")

    def _link(
        self, nag: NAG, i_level: int, k_min: int, k_max: int, gap: float, cycles: int, **rules: Any
    ) -> Data:
        level, segments = nag[i_level], _Segments(nag, i_level)
        near, anchors = segments.within(gap, k_max, cycles, level.batch)
        edges = ConnectIsolated(k_min)._process(with_edges(level, near, None)).edge_index
        anchors = torch.cat(
            [anchors, segments.anchors(edges[:, near.shape[1] :].sort(0).values, cycles)], 1
        )
        edges, kept = trim_edges(edges, level.num_nodes)
        offsets = subedge_offsets(
            segments.axes, segments.pointers, edges, anchors[:, kept], **rules
        )
        return with_edges(level, edges, offsets)

    def _process(self, nag: NAG) -> NAG:
        levels = [copy.copy(nag[0])]
        for i in range(1, len(nag)):
            settings: dict[str, Any] = {}
            for name, value in vars(self).items():
                # A partition that ends early leaves the last entries unused.
                entries = value[: len(nag) - 1] if isinstance(value, list) else value
                settings[name] = per_level(name, entries, range(1, len(nag)))[i - 1]
            with naming(f"level {i}"):
                levels.append(self._link(nag, i, **settings))
        return wrap_levels(levels, 0)


class OnTheFlyInstanceGraph(Transform):
    """Stores `obj_edge_index` on `level`, and with `obj` the targets of panoptic segmentation:
    `obj_edge_affinity` and `obj_pos`. It does nothing for a `level` of None or below 0.

    >>> cloud = ns.Data(pos=torch.eye(3), obj=torch.tensor([0, 0, 1]), y=torch.tensor([2, 2, 5]))
    >>> nag = ns.NAG.from_partitions(T.GridSampling3D(0.1)(cloud), [[0, 1, 2]])
    >>> T.OnTheFlyInstanceGraph(level=1, num_classes=13, radius=2)(nag)[1].obj_edge_affinity
    tensor([1., 0., 0.])
    """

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
    ) -> None:
        modes = "available", "radius", "radius-atomic", "radius-centroid"
        self.level = None if level is None else _check.integer("level", level)
        self.num_classes = (
            None if num_classes is None else _check.integer("num_classes", num_classes, 0)
        )
        self.adjacency_mode = _check.choice("adjacency_mode", adjacency_mode, modes)
        self.k_max = _check.integer("k_max", k_max, 0)
        self.radius = _check.number("radius", radius, 0)
        self.use_batch = _check.flag("use_batch", use_batch)
        self.centroid_mode = _check.choice(
            "centroid_mode", centroid_mode, InstanceData._CENTROID_MODES
        )
        self.centroid_level = _check.integer("centroid_level", centroid_level, 0)
        self.smooth_affinity = _check.flag("smooth_affinity", smooth_affinity)

    def _edges(self, nag: NAG, i_level: int) -> Tensor:
        level = nag[i_level]
        batch = level.batch if self.use_batch else None
        if self.adjacency_mode == "available":
            return trim_edges(needed(level, "edge_index"), level.num_nodes)[0]
        if self.adjacency_mode == "radius-centroid":
            index, _ = nearest_neighbors(positions(level), self.k_max, None, self.radius, batch)
            return _edges_to(index, index >= 0)
        return _Segments(nag, i_level).within(self.radius, self.k_max, 3, batch)[0]

    def _centroids(self, nag: NAG, level: Data) -> Tensor:
        """A node that overlaps no object keeps its own position."""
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
