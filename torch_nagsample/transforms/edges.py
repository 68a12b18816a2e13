"""Transforms that give edges their features, and add loops."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import naming
from .._selection._level import Level, Table, empty_table
from ..data.nag import NAG
from ..ops.geometry import FEATURES, LOGS, Nodes, edge_features
from ..ops.memory import concatenated
from . import _check
from ._check import FLAG, LEGACY, Setting
from .base import EDGES, NODES, Effects, IndexSampler, Pending, Transform


def refuse_other_edge_keys(keys: Sequence[str]) -> None:
    if others := [key for key in keys if key not in ("edge_index", "edge_attr")]:
        raise ValueError(
            f"the new edges would have no {others[0]!r}; remove it, or add it to edge_attr"
        )


def _edge_list(sources: list[Tensor], targets: list[Tensor]) -> Tensor:
    """A `[2, edges]` list from the parts of its two rows, in one copy."""
    ends = torch.cat(sources + targets)
    return ends.view(2, len(ends) // 2)


def _set_edges_with_loops(
    pending: Pending, position: int, sources: list[Tensor], targets: list[Tensor]
) -> None:
    """Gives a level these edges and then a loop for each node, whose attributes are 0."""
    level = pending.selection.levels[position]
    if position in pending.edge_makers:
        pending.make_edges(position, padding=level.size)
    else:
        padded = {
            key: concatenated([rows, rows.new_zeros(level.size, *rows.shape[1:])])
            for key, rows in level.edges.gather_dense().items()
        }
        level.edges = Table(padded, {}, None)
    loops = torch.arange(level.size, device=level.device)
    level.edge_index = _edge_list([*sources, loops], [*targets, loops])


def _in_column_order(name: str, keys: Any, order: Sequence[str]) -> list[str]:
    wanted = _check.keys(name, keys, order)
    for key in wanted:
        _check.choice("a key", key, order)
    return [key for key in order if key in wanted]


class _EdgeFeatures(IndexSampler):
    _IN_TYPE = NAG
    keys = Setting(_in_column_order, tuple(FEATURES))
    use_mean_normal = FLAG

    def __init__(
        self, keys: str | Sequence[str] | None = None, use_mean_normal: bool = False
    ) -> None:
        self.keys, self.use_mean_normal = keys, use_mean_normal

    def _needs(self) -> dict[str, str]:
        """The attributes that the features need, each with one feature to name in an error."""
        return {source: key for key in self.keys for source in FEATURES[key][1]}

    def _nodes(self, level: Level, i_level: int) -> Nodes:
        inputs = {}
        for source, key in self._needs().items():
            name = source
            takes_means = self.use_mean_normal and (i_level > 0 or level.has("mean_normal"))
            if source == "normal" and takes_means:
                name = "mean_normal"
            if source != "edge_attr":
                if (values := level.get(name)) is None:
                    raise ValueError(f"{key!r} needs {name!r}, which level {i_level} lacks")
                inputs[source] = values
        return Nodes(level.size, inputs)


class OnTheFlyHorizontalEdgeFeatures(_EdgeFeatures):
    """Computes features of the edges on levels 1 and up, and adds the reverse of each edge.

    Each linked pair of nodes must have one edge, as `RadiusHorizontalGraph` makes them.

    Args:
        keys: A feature or a list of them, and by default all. Whatever their order here, the
            columns are `mean_off` (3), `std_off` (3), `mean_dist`, `angle_source`,
            `angle_target`, `normal_angle`, `log_length`, `log_surface`, `log_volume`,
            `log_size`, `centroid_dir` (3) and `centroid_dist`.
        use_mean_normal: Whether to read `mean_normal` in place of `normal`.
        legacy: Whether a reversed edge keeps `angle_source` and `angle_target` unswapped, as in
            Superpoint Transformer.

    Returns:
        A call gives the NAG with `edge_index` as `[2, 2 * edges]`, reverses last, and `edge_attr`
        as `[2 * edges, columns]` of float32.

    >>> nag = ns.NAG.from_grid(ns.Data(pos=torch.tensor([[0.0, 0, 0], [4, 0, 0]])), sizes=[4])
    >>> T.OnTheFlyHorizontalEdgeFeatures(["centroid_dist"])(nag)[1].edge_attr.tolist()
    [[2.0], [2.0]]
    """

    _EFFECTS = Effects(writes=EDGES, puts_off="gather")
    _loops: "NAGAddSelfLoops | None" = None
    legacy = LEGACY

    def __init__(
        self,
        keys: str | Sequence[str] | None = None,
        use_mean_normal: bool = False,
        *,
        legacy: bool = False,
    ) -> None:
        super().__init__(keys, use_mean_normal)
        self.legacy = legacy

    def _merged_with(self, following: Transform) -> Transform | None:
        """Adding the loops in the same pass spares a copy of the edges."""
        if self._loops or not isinstance(following, NAGAddSelfLoops):
            return None
        merged = copy.copy(self)
        merged._loops = following
        return merged

    def _advance(self, pending: Pending) -> None:
        for position, source in enumerate(pending.sources):
            if pending.selection.start + position > 0 and "edge_index" in source:
                self._mirror(pending, position)

    def _mirror(self, pending: Pending, position: int) -> None:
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

        level.edges = empty_table()
        if self.keys:
            pending.edge_makers[position] = make
        source, target = edges.unbind()
        if self._loops and self._loops._applies(pending, position):
            _set_edges_with_loops(pending, position, [source, target], [target, source])
        else:
            level.edge_index = _edge_list([source, target], [target, source])


class OnTheFlyVerticalEdgeFeatures(_EdgeFeatures):
    """Computes features of the link from each node to its parent.

    Args:
        keys: A feature or a list of them, and by default all. Whatever their order here, the
            columns are `centroid_dir` (3), `centroid_dist`, `normal_angle`, `log_length`,
            `log_surface`, `log_volume` and `log_size`. The last four are the parent's value
            minus the child's.
        use_mean_normal: Whether to read `mean_normal` in place of `normal`.

    Returns:
        A call gives the NAG with `v_edge_attr` on each level below the top, as
        `[nodes, columns]` of float32.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.tensor([[0.0, 0, 0], [8, 0, 0]])), [[0, 0]])
    >>> T.OnTheFlyVerticalEdgeFeatures(["centroid_dir"])(nag)[0].v_edge_attr.tolist()
    [[1.0, 0.0, 0.0], [-1.0, 0.0, 0.0]]
    """

    _EFFECTS = Effects(writes=NODES, puts_off="gather")
    keys = Setting(_in_column_order, ("centroid_dir", "centroid_dist", "normal_angle", *LOGS))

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
    """Adds an edge from each node to itself, on the levels from 1 up that have an `edge_index`.

    Args:
        legacy: Whether to skip a level whose `edge_index` is empty, as Superpoint Transformer does.

    Returns:
        A call gives the NAG with `edge_index` as `[2, edges + nodes]`. The loops come last, and
        their rows of `edge_attr` are 0.

    >>> nag = ns.NAG.from_grid(ns.Data(pos=torch.tensor([[0.0, 0, 0], [4, 0, 0]])), sizes=[4])
    >>> T.NAGAddSelfLoops()(nag)[1].edge_index.tolist()
    [[0, 0, 1], [1, 0, 1]]
    """

    _IN_TYPE = NAG
    _EFFECTS = Effects(reads=EDGES, writes=EDGES, puts_off="gather")
    legacy = LEGACY

    def __init__(self, *, legacy: bool = False) -> None:
        self.legacy = legacy

    def _applies(self, pending: Pending, position: int) -> bool:
        if pending.selection.start + position == 0 or "edge_index" not in pending.sources[position]:
            return False
        return not self.legacy or pending.selection.levels[position].edge_index.numel() > 0

    def _advance(self, pending: Pending) -> None:
        for position, level in enumerate(pending.selection.levels):
            if not self._applies(pending, position):
                continue
            with naming(f"level {pending.selection.start + position}"):
                refuse_other_edge_keys([*level.edges.dense, *level.edges.ragged])
            source, target = level.edge_index.long().unbind()
            _set_edges_with_loops(pending, position, [source], [target])
