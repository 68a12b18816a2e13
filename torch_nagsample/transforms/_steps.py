"""What the sampling transforms do to a selection. Scriptable, for `torch_nagsample.nn`."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._selection import _ragged
from .._selection._index import addressed
from .._selection._selection import Selection
from ..ops.group import group_by
from ..ops.neighbors import radius_nodes
from ..ops.sample import draw_seed, random_subset, sparse_sample
from ..ops.select import gather_rows
from ._levels import check_entries
from ._seeds import draw, draw_seeds, node_weights


def _removes_only_points(selection: Selection, n_max: int, n_min: int) -> bool:
    """Whether sampling the points removes no segment and no edge.

    Only then can it be put off until after a later crop, with the same result.
    """
    if (n_max > 0 and n_min == 0) or selection.level(0).edge_index.numel() > 0:
        return False
    pointers = [level.sub_pointers for level in selection.levels[1:]]
    for bounds in pointers:
        if bounds.numel() < 2:
            return False
    return not bool(torch.stack([(bounds[1:] <= bounds[:-1]).any() for bounds in pointers]).any())


def thin(
    selection: Selection, high: int, low: int, n_max: int, n_min: int, mask: Tensor | None
) -> None:
    """Samples the nodes of level `low` in each segment of `high`, as `SampleSubNodes` does."""
    if high == low:
        return
    top, bottom = selection.span(high, low)
    if top == bottom:
        return
    is_plain = bottom == 0 and top == 1 and mask is None
    if is_plain and _removes_only_points(selection, n_max, n_min):
        selection.put_off_thinning(n_max, n_min, draw_seed())
        return
    idx = sparse_sample(selection.ancestors(top, bottom), n_max, n_min, mask)[0]
    if bottom >= 0:
        selection.select(bottom, idx, ascending=False)
        return
    # The nodes below the NAG exist only as entries of the lowest level's sub.
    level, sub = selection.level(0), selection.sub()
    parents = _ragged.owners(sub[0], sub[1].size(0)).index_select(0, idx)
    pointers, order = group_by(parents, level.size)
    level.put_ragged("sub", [pointers] + gather_rows([sub[1]], idx.index_select(0, order)))
    selection.select(0, pointers.diff().nonzero()[:, 0], ascending=True)


def pick_seeds(
    selection: Selection,
    position: int,
    k: int,
    by_size: bool,
    by_class: bool,
    proportional: bool,
    use_batch: bool,
) -> Tensor:
    weights = node_weights(selection, position, by_size, by_class, proportional)
    level = selection.level(position)
    return draw_seeds(level, weights, k, level.batch() if use_batch else None)


def find_balls(
    selection: Selection,
    position: int,
    seeds: Tensor,
    r: float,
    k_max: int | None,
    cylindrical: bool,
) -> tuple[Tensor, Tensor]:
    level = selection.level(position)
    pos = level.get("pos")
    if pos is None:
        raise ValueError(f"level {selection.start + position} has no pos")
    return radius_nodes(pos, seeds, r, level.batch(), k_max, cylindrical)


def keep_subgraphs(
    selection: Selection, position: int, idx: Tensor, pointers: Tensor, disjoint: bool
) -> None:
    if disjoint:
        selection.split(position, idx, pointers)
    else:
        selection.select_union(position, idx)


class Drop(NamedTuple):
    """The settings of `SampleSegments`."""

    ratios: list[float]
    per_level: bool
    by_size: bool
    by_class: bool
    proportional: bool


def drop_segments(selection: Selection, drop: Drop) -> None:
    start, stop = selection.start, selection.start + len(selection.levels)
    if drop.per_level:
        check_entries("ratio", len(drop.ratios), list(range(1, stop)))
    for i in range(stop - 1, max(start, 1) - 1, -1):
        level = selection.level(i - start)
        kept = level.size - int(level.size * drop.ratios[i - 1 if drop.per_level else 0])
        if kept < level.size:
            weights = node_weights(
                selection, i - start, drop.by_size, drop.by_class, drop.proportional
            )
            selection.select(i - start, draw(weights, level.size, kept, level.device), True)


def restrict(selection: Selection, position: int, num_nodes: int, num_edges: int) -> None:
    if num_nodes <= 0 and num_edges <= 0:
        return
    level = selection.level(position)
    if num_nodes > 0 and level.size > num_nodes:
        selection.select(
            position, random_subset(level.size, num_nodes, None, level.device), ascending=True
        )
    edges = level.edge_index.size(1)
    if num_edges > 0 and edges > num_edges:
        level.pick_edges(random_subset(edges, num_edges, None, level.device))


class Cap(NamedTuple):
    """The settings of `NAGRestrictSize`."""

    level: str
    num_nodes: list[int]
    nodes_per_level: bool
    num_edges: list[int]
    edges_per_level: bool


def restrict_levels(selection: Selection, cap: Cap) -> None:
    capped = addressed(cap.level, selection.start, selection.start + len(selection.levels))
    if cap.nodes_per_level:
        check_entries("num_nodes", len(cap.num_nodes), capped)
    if cap.edges_per_level:
        check_entries("num_edges", len(cap.num_edges), capped)
    for entry, i in enumerate(capped):
        nodes = cap.num_nodes[entry if cap.nodes_per_level else 0]
        edges = cap.num_edges[entry if cap.edges_per_level else 0]
        restrict(selection, i - selection.start, nodes, edges)
