"""Transforms that give edges their features, and add loops."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from .._errors import naming
from .._selection._level import Level, Table, empty_table
from ..data.nag import NAG
from ..ops.geometry import FEATURES, LOGS, Nodes, edge_features
from ..ops.memory import concatenated
from . import _check
from .base import IndexSampler, Pending


def refuse_other_edge_keys(keys: Sequence[str]) -> None:
    if others := [key for key in keys if key not in ("edge_index", "edge_attr")]:
        raise ValueError(
            f"the new edges would have no {others[0]!r}; remove it, or add it to edge_attr"
        )


class _EdgeFeatures(IndexSampler):
    _IN_TYPE = NAG
    _drops_rows = False
    _ORDER: ClassVar[Sequence[str]]

    def __init__(
        self, keys: str | Sequence[str] | None = None, use_mean_normal: bool = False
    ) -> None:
        wanted = self._ORDER if keys is None else _check.keys("keys", keys)
        for key in wanted:
            _check.choice("a key", key, self._ORDER)
        self.keys = [key for key in self._ORDER if key in wanted]
        self.use_mean_normal = _check.flag("use_mean_normal", use_mean_normal)

    def _needs(self) -> dict[str, str]:
        """Each input, and a feature that needs it."""
        return {source: key for key in self.keys for source in FEATURES[key][1]}

    def _nodes(self, level: Level, i_level: int) -> Nodes:
        inputs = {}
        for source, key in self._needs().items():
            name = source
            if (
                source == "normal"
                and self.use_mean_normal
                and (i_level or level.has("mean_normal"))
            ):
                name = "mean_normal"
            if source != "edge_attr":
                if (values := level.get(name)) is None:
                    raise ValueError(f"{key!r} needs {name!r}, which level {i_level} lacks")
                inputs[source] = values
        return Nodes(level.size, inputs)


class OnTheFlyHorizontalEdgeFeatures(_EdgeFeatures):
    """On levels 1 and up, follows the edges by their reverses and replaces `edge_attr` by features.

    Each pair of nodes must have one edge. Columns come in a fixed order, whatever that of `keys`.
    With `legacy`, as in Superpoint Transformer, a reverse has its edge's two angles unswapped.

    >>> nag = ns.NAG.from_grid(ns.Data(pos=torch.tensor([[0.0, 0, 0], [4, 0, 0]])), sizes=[4])
    >>> T.OnTheFlyHorizontalEdgeFeatures(["centroid_dist"])(nag)[1].edge_attr.tolist()
    [[2.0], [2.0]]
    """

    _ORDER = tuple(FEATURES)

    def __init__(
        self,
        keys: str | Sequence[str] | None = None,
        use_mean_normal: bool = False,
        *,
        legacy: bool = True,
    ) -> None:
        super().__init__(keys, use_mean_normal)
        self.legacy = _check.flag("legacy", legacy)

    def _advance(self, pending: Pending, with_loops: bool = False) -> None:
        """`with_loops` also does what NAGAddSelfLoops would next, which spares a copy."""
        for position, source in enumerate(pending.sources):
            if pending.selection.start + position > 0 and "edge_index" in source:
                self._mirror(pending, position, with_loops)

    def _mirror(self, pending: Pending, position: int, with_loops: bool) -> None:
        pending.make_edges(position)
        level, i_level = pending.selection.level(position), pending.selection.start + position
        with naming(f"level {i_level}"):
            refuse_other_edge_keys([*level.edges.dense, *level.edges.ragged])
        edges, offsets = level.edge_index, None
        if key := self._needs().get("edge_attr"):
            if "edge_attr" not in level.edges.dense and edges.numel():
                raise ValueError(f"{key!r} needs 'edge_attr', which level {i_level} lacks")
            offsets = level.edges.gather_dense().get(
                "edge_attr", torch.empty(0, 7, device=level.device)
            )
        nodes, kind = self._nodes(level, i_level), "legacy" if self.legacy else "mirrored"
        trusted = level.has_checked_parents or any(edges is e for e in pending.checked_edges)

        def make(idx: Tensor | None, padding: int) -> Tensor:
            with naming(f"{type(self).__name__}: level {i_level}"):
                return edge_features(
                    edges, offsets, (nodes, nodes), self.keys, kind, idx, padding, trusted
                )

        source, target = edges.unbind()
        loops = (
            [torch.arange(level.size, device=level.device)] if with_loops and edges.numel() else []
        )
        ends = torch.cat([source, target, *loops, target, source, *loops])
        level.edge_index, level.edges = ends.view(2, ends.shape[0] // 2), empty_table()
        if self.keys:
            pending.edge_makers[position] = make
        if loops:
            pending.make_edges(position, padding=level.size)


class OnTheFlyVerticalEdgeFeatures(_EdgeFeatures):
    """Sets `v_edge_attr` on each level below the top: features from each node to its parent.

    The keys are `centroid_dir`, `centroid_dist`, `normal_angle`, and the four logarithms of size as
    the parent's less the child's.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.tensor([[0.0, 0, 0], [8, 0, 0]])), [[0, 0]])
    >>> T.OnTheFlyVerticalEdgeFeatures(["centroid_dir"])(nag)[0].v_edge_attr.tolist()
    [[1.0, 0.0, 0.0], [-1.0, 0.0, 0.0]]
    """

    _ORDER = ("centroid_dir", "centroid_dist", "normal_angle", *LOGS)

    def _advance(self, pending: Pending) -> None:
        if not self.keys:
            return
        selection = pending.selection
        for position in range(len(selection.levels) - 1):
            i_level, level = selection.start + position, selection.level(position)
            ends = (
                self._nodes(level, i_level),
                self._nodes(selection.level(position + 1), i_level + 1),
            )
            parents = selection.ancestors(position + 1, position)
            edges = torch.stack([torch.arange(level.size, device=level.device), parents])
            with naming(f"level {i_level}"):
                level.put("v_edge_attr", edge_features(edges, None, ends, self.keys, "upward"))


class NAGAddSelfLoops(IndexSampler):
    """On levels 1 and up that have an edge, appends a loop for each node. Its `edge_attr` is 0.

    >>> nag = ns.NAG.from_grid(ns.Data(pos=torch.tensor([[0.0, 0, 0], [4, 0, 0]])), sizes=[4])
    >>> T.NAGAddSelfLoops()(nag)[1].edge_index.tolist()
    [[0, 0, 1], [1, 0, 1]]
    """

    _IN_TYPE = NAG
    _drops_rows = False

    def _advance(self, pending: Pending) -> None:
        for position, level in enumerate(pending.selection.levels):
            i_level = pending.selection.start + position
            if i_level == 0 or level.edge_index.numel() == 0:
                continue
            with naming(f"level {i_level}"):
                refuse_other_edge_keys([*level.edges.dense, *level.edges.ragged])
            if position in pending.edge_makers:
                pending.make_edges(position, padding=level.size)
            else:
                padded = {
                    key: concatenated([rows, rows.new_zeros(level.size, *rows.shape[1:])])
                    for key, rows in level.edges.gather_dense().items()
                }
                level.edges = Table(padded, {}, None)
            source, target = level.edge_index.long().unbind()
            loops = torch.arange(level.size, device=level.device)
            level.edge_index = torch.cat([source, loops, target, loops]).view(2, -1)
