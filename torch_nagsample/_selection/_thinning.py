"""Sampling the points of each segment, deferred until it is known which segments remain.

A segment's draws depend on the seed, its id and its size alone. So sampling the segments that
remain gives the same points as sampling all of them and then selecting.
"""

import torch
from torch import Tensor

from ..ops.group import consecutive_below, list_groups
from ..ops.memory import zeros_like_of_shape
from ..ops.sample import sample_counts, sample_segments
from ..ops.select import gather_segments, gather_tables, nag_select
from . import _ragged
from ._level import Level


class Thinning:
    def __init__(self, segments: Level, n_max: int, n_min: int, seed: int) -> None:
        """Takes over the links from `segments` to the points, until `carry_out`."""
        self.n_max = n_max
        self.n_min = n_min
        self.seed = seed
        self.pointers = segments.sub_pointers
        self.points = segments.sub_points
        segments.sub_pointers = self.pointers[:0]
        segments.sub_points = self.points[:0]
        # A table with no attributes keeps track of which of the present segments remain.
        self.remaining = segments.add_table()

    def sizes(self) -> Tensor:
        """How many points each remaining segment will have."""
        kept = self.remaining.idx
        if kept is None:
            sizes = self.pointers.diff()
        else:
            sizes = self.pointers.index_select(0, kept + 1) - self.pointers.index_select(0, kept)
        return sample_counts(sizes, self.n_max, self.n_min)

    def _draw(self, index: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        return sample_segments(index, ids, self.n_max, self.n_min, None, self.seed)

    def _draw_remaining(self, points: Level, kept: Tensor) -> tuple[Tensor, Tensor]:
        # Overlapping crops hold a segment more than once.
        copies, last = consecutive_below(kept, self.pointers.size(0) - 1)
        ids, absent = kept.index_select(0, last), kept[:0]
        node_idx, _, super_index, _, _, _ = nag_select(
            1,
            ids,
            [points.size, self.pointers.size(0) - 1],
            [points.super_index, absent],
            [absent, self.pointers],
            [absent, self.points],
            [absent, absent],
        )
        drawn, pointers = self._draw(super_index[0], ids)
        pointers, positions = gather_segments(pointers, drawn.size(0), copies)
        # Our gather writes into the pool, where PyTorch's would fault in fresh pages.
        points_drawn = gather_tables([node_idx[0]], drawn, True)
        return gather_tables(points_drawn, positions, True)[0], pointers

    def carry_out(self, levels: list[Level]) -> None:
        points, segments = levels[0], levels[1]
        kept = self.remaining.idx
        if kept is None:
            ids = torch.arange(segments.size, device=segments.device)
            idx, pointers = self._draw(points.super_index, ids)
        else:
            idx, pointers = self._draw_remaining(points, kept)
        points.keep_nodes(idx)
        points.keep_edges(idx[:0], idx.new_empty((2, 0)))
        points.super_index = _ragged.owners(pointers, points.size, trusted=True)
        segments.sub_pointers = pointers
        segments.sub_points = torch.arange(points.size, out=zeros_like_of_shape(idx, [points.size]))
        if segments.is_batch():
            points.ptr = pointers.index_select(0, segments.ptr)
        # As after any selection of points, the levels above have int64 links and sorted members.
        for i in range(1, len(levels)):
            level = levels[i]
            level.super_index, level.edge_index = level.super_index.long(), level.edge_index.long()
            if i > 1:
                below = levels[i - 1]
                sub_pointers, sub_points = list_groups(
                    below.super_index, level.size, below.has_checked_parents
                )
                level.sub_pointers, level.sub_points = sub_pointers, sub_points
