"""Weighing the nodes of a level, and drawing some. Scriptable, for `torch_nagsample.nn`."""

import torch
from torch import Tensor

from .._selection._level import Level
from .._selection._selection import Selection
from ..ops.group import consecutive_cluster, group_by
from ..ops.sample import random_subset, sampling_weights, weighted_sample


def _sizes(selection: Selection, position: int) -> Tensor:
    """Each node's count of points, from a stored `node_size` where there is one."""
    if selection.start + position == 0:
        return selection.sub_sizes(0, 0)
    base = 1 if selection.start == 0 else 0
    level = selection.level(base)
    stored = level.get("node_size")
    if stored is not None:
        return selection.sum_up(stored.reshape(-1).long(), position, base)
    if base == 0 and not level.has("sub"):
        return selection.sub_sizes(position, 0)
    return selection.sub_sizes(position, base - 1)


def _rarest_class_counts(y: Tensor) -> Tensor:
    """For each node, how often its rarest class occurs in the level, or 0 if it has none."""
    if y.dim() == 1 or y.size(1) == 1:
        labels = y.reshape(-1).long()
        classes = consecutive_cluster(labels)[0]
        return group_by(classes)[0].diff().index_select(0, classes) * (labels >= 0)
    histograms = y.ceil().long() if y.is_floating_point() else y.long()
    never = 1 << 62
    rarest = torch.where(histograms > 0, histograms.sum(0), never).amin(1)
    return rarest * (rarest != never)


def node_weights(
    selection: Selection, position: int, by_size: bool, by_class: bool, proportional: bool
) -> Tensor | None:
    """The `[nodes]` weights to draw by, or None if all nodes weigh the same."""
    sizes = _sizes(selection, position) if by_size else None
    y = selection.level(position).get("y") if by_class else None
    counts = None if y is None else _rarest_class_counts(y)
    if sizes is None and counts is None:
        return None
    return sampling_weights(sizes, counts, proportional)


def draw(weights: Tensor | None, size: int, k: int, device: torch.device) -> Tensor:
    return random_subset(size, k, None, device) if weights is None else weighted_sample(weights, k)


def _spread(k: int, sizes: list[int]) -> list[int]:
    """Splits k among items as evenly as their sizes allow. Random items get the remainder."""
    shares = [0 for _ in sizes]
    left = min(k, sum(sizes))
    while left > 0:
        with_room: list[int] = []
        for item, size in enumerate(sizes):
            if shares[item] < size:
                with_room.append(item)
        each = left // len(with_room)
        if each == 0:
            lucky: list[int] = random_subset(len(with_room), left).tolist()
            with_room, each = [with_room[i] for i in lucky], 1
        for item in with_room:
            given = min(each, sizes[item] - shares[item])
            shares[item] += given
            left -= given
    return shares


def draw_seeds(level: Level, weights: Tensor | None, k: int, batch: Tensor | None) -> Tensor:
    """`min(k, size)` distinct nodes, spread over the items of `batch`."""
    if batch is None or level.size == 0:
        return draw(weights, level.size, k, level.device)
    pointers, order = group_by(batch)
    bounds: list[int] = pointers.tolist()
    sizes = [bounds[item + 1] - bounds[item] for item in range(len(bounds) - 1)]
    seeds: list[Tensor] = []
    for item, share in enumerate(_spread(k, sizes)):
        if share > 0:
            nodes = order[bounds[item] : bounds[item + 1]]
            own = None if weights is None else weights.index_select(0, nodes)
            seeds.append(nodes.index_select(0, draw(own, sizes[item], share, level.device)))
    return torch.cat(seeds)
