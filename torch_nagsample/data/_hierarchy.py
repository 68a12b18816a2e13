"""Building levels above a cloud."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._selection import _ragged
from .._selection._index import as_selector
from .._selection._roles import is_histogram
from ..ops.graph import lift_edges
from ..ops.group import aggregate, consecutive_cluster, group_by, histogram
from ..ops.select import gather_rows
from ..ops.voxel import voxelize
from ._items import with_items_of
from ._survey import (
    HEADER,
    LABEL_CODES,
    absolute_positions,
    aggregate_valid,
    frame_of,
    in_cells,
    no_data_masks,
)
from .csr import Cluster, InstanceData
from .data import Batch, Data


def _rank_rows(columns: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """`consecutive_cluster` of tuples, ordered by the first column, then by the next."""
    ranks, last = consecutive_cluster(columns[0])
    for column in columns[1:]:
        minor, distinct = consecutive_cluster(column)
        ranks, last = consecutive_cluster(ranks * len(distinct) + minor)
    return ranks, last


def summed_labels(y: Tensor, parents: Tensor, count: int) -> Tensor:
    if is_histogram(y):
        return aggregate(y, parents, "sum", count)
    # The labels have no histogram yet, so there is a bin up to the largest; negative ones are void.
    bins = max(int(y.long().max()) + 1 if y.numel() else 0, 2)
    if bins > max(2**16, len(y)):
        raise ValueError(f"y holds the label {bins - 1}; renumber it with consecutive_cluster")
    return histogram(y, parents, bins, count, "ignore")


def level_above(below: Data, parents: Tensor, count: int, values: Mapping[str, Tensor]) -> Data:
    """Makes the level of the `count` parents, with the node attributes `values` and the summed
    labels and instances of `below`. It also sets `below.super_index`."""
    below.super_index = parents
    above = Data(sub=Cluster(*group_by(parents, count)))
    for key, value in values.items():
        above._put(key, value, "node", below._roles.get(key))
    if below.y is not None and below.y.is_floating_point():
        how = "sum" if below.role("y") == "count" else "mean"
        y = aggregate_valid(below.y, parents, how, count, no_data_masks(below).get("y"))
        above._put("y", y, "node", below._roles.get("y"))
    elif below.y is not None:
        above.y = summed_labels(below.y, parents, count)
    for key, instances in below.items():
        if isinstance(instances, InstanceData):
            above.set(key, instances.merge(parents, count), "node")
    if "pos_offset" in below:
        above.pos_offset = below.pos_offset
    if LABEL_CODES in below and below.y is not None:
        above.set(LABEL_CODES, below[LABEL_CODES], "global")
    if HEADER in below:
        above.set(HEADER, frame_of(below[HEADER]), "global")
    if below.batch is not None:
        above.batch = aggregate(below.batch, parents, "last", count)
    if isinstance(below, Batch):
        return with_items_of(below, above, group_by(above.batch, below.num_graphs)[0])
    return above


def _add_level(levels: list[Data], parents: Tensor, count: int, ancestors: Tensor) -> None:
    """`parents` links the top level to the new one, and `ancestors` the points."""
    points, values, masks = levels[0], {}, no_data_masks(levels[0])
    for key in points._keys_of("node"):
        reduction = {"position": "mean", "color": "mean", "count": "sum"}.get(points.role(key))
        if reduction and key != "y":
            values[key] = aggregate_valid(points[key], ancestors, reduction, count, masks.get(key))
    levels.append(level_above(levels[-1], parents, count, values))


def _lowest_level(data: Data) -> Data:
    if not isinstance(data, Data):
        raise TypeError(f"data must be a Data, not {type(data).__name__}")
    data._check_lengths()
    return copy.copy(data)


def from_partitions(data: Data, partitions: Sequence[Any]) -> list[Data]:
    levels = [_lowest_level(data)]
    ancestors = torch.arange(data.num_nodes, device=data.device)
    for i, partition in enumerate(partitions):
        below = levels[-1]
        labels = as_selector(partition, f"partitions[{i}]").to(data.device, torch.long)
        if len(labels) != below.num_nodes:
            raise ValueError(
                f"partitions[{i}] has {len(labels)} labels for {below.num_nodes} nodes"
            )
        parents, last = _rank_rows([labels] if below.batch is None else [below.batch, labels])
        ancestors = gather_rows([parents], ancestors)[0]
        _add_level(levels, parents, len(last), ancestors)
        if below.edge_index is not None:
            edges = lift_edges(below.edge_index, parents)[0]
            levels[-1].edge_index = edges[:, _rank_rows(edges.unbind())[1]]
    return levels


def _touching(cells: Tensor, batch: Tensor | None) -> Tensor:
    """One edge, from the lower node to the higher, for each pair of cells that share a corner.

    The cells are in `voxelize`'s order. Gaps of more than one cell are narrowed to two, so that
    int64 can number the grid of any cloud but one of millions of lone cells.
    """
    keys = torch.zeros_like(cells[:, 0]) if batch is None else consecutive_cluster(batch)[0]
    spans = []
    for column in cells.unbind(1)[::-1]:
        ranks, last = consecutive_cluster(column)
        values = column[last]
        narrowed = _ragged.pointers_of(1 + (values[1:] - 1 != values[:-1]).long())
        spans.append(int(narrowed[-1]) + 2)
        if len(keys) and (int(keys.max()) + 2) * spans[-1] >= 2**63:
            raise ValueError("the cells are too many and too scattered to link; use a larger size")
        keys = keys * spans[-1] + narrowed[ranks]
    strides = [math.prod(spans[d + 1 :]) for d in range(len(spans))]
    offsets = itertools.product((-1, 0, 1), repeat=len(spans))
    steps = sorted(sum(map(math.prod, zip(offset, strides))) for offset in offsets)
    wanted = keys[:, None] + keys.new_tensor([step for step in steps if step > 0])
    found = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
    sources, columns = (keys[found] == wanted).nonzero().unbind(1)
    return torch.stack([sources, found[sources, columns]])


def from_grid(data: Data, sizes: Sequence[float], absolute: bool) -> list[Data]:
    levels = [_lowest_level(data)]
    if data.pos is None:
        raise ValueError("data has no pos")
    try:
        sizes = [float(size) for size in sizes]
    except TypeError:
        raise TypeError(f"sizes must be a list with a size for each level, not {sizes!r}") from None
    if any(not small < large for small, large in itertools.pairwise([0.0, *sizes])):
        raise ValueError(f"sizes must be positive and growing, but are {sizes}")
    centres, ancestors = absolute_positions(data) if absolute else data.pos, None
    for size in sizes:
        # A cell belongs to the larger cell that holds its centre, so grids nest at any ratio.
        scaled, step = (in_cells(centres, [size]), 1.0) if absolute else (centres, size)
        parents, cells = voxelize(scaled, step, levels[-1].batch, "floor")
        ancestors = parents if ancestors is None else gather_rows([parents], ancestors)[0]
        _add_level(levels, parents, len(cells), ancestors)
        levels[-1].edge_index = _touching(cells, levels[-1].batch)
        centres = (cells.double() + 0.5) * size
    return levels
