"""What the sampling transforms do to a selection. Scriptable, for `torch_nagsample.nn`."""

import torch
from torch import Tensor

from ..data import _ragged
from ..data._selection import Selection
from ..ops.group import group_by
from ..ops.neighborhood import radius_nodes
from ..ops.sample import draw_seed, random_subset, sparse_sample
from ..ops.select import gather_rows
from ._seeds import draw, draw_seeds, node_weights


def _thinning_spares_all_else(selection: Selection, n_max: int, n_min: int) -> bool:
    """Whether every node above the points, and every edge, outlives a thinning of the points."""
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
    if high == low:
        return
    top, bottom = selection.span(high, low)
    if top == bottom:
        return
    is_plain = bottom == 0 and top == 1 and mask is None
    if is_plain and _thinning_spares_all_else(selection, n_max, n_min):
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


def drop_segments(
    selection: Selection,
    position: int,
    ratio: float,
    by_size: bool,
    by_class: bool,
    proportional: bool,
) -> None:
    level = selection.level(position)
    dropped = int(level.size * ratio)
    if dropped > 0:
        weights = node_weights(selection, position, by_size, by_class, proportional)
        selection.select(
            position, draw(weights, level.size, level.size - dropped, level.device), ascending=True
        )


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
