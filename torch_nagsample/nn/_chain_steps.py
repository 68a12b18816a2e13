"""The training chain on flat levels. Scriptable."""

from typing import NamedTuple

from torch import Tensor

from ..data import _ragged
from ..data._level import Level
from ..data._selection import Selection
from ..transforms import _steps
from ..transforms._levels import addressed, check_entries
from . import _flat


class Thin(NamedTuple):
    high: int
    low: int
    n_max: int
    n_min: int


class Crop(NamedTuple):
    r: float
    i_level: int
    k: int  # 0 for no crop.
    by_size: bool
    by_class: bool
    proportional: bool
    use_batch: bool
    disjoint: bool
    k_max: int  # 0 for no limit.
    cylindrical: bool


class Drop(NamedTuple):
    ratios: list[float]
    per_level: bool
    by_size: bool
    by_class: bool
    proportional: bool


class Cap(NamedTuple):
    level: str
    num_nodes: list[int]
    nodes_per_level: bool
    num_edges: list[int]
    edges_per_level: bool


def _open(
    tensors: dict[str, Tensor], kinds: dict[str, str], is_lowest: bool, is_highest: bool
) -> Level:
    nodes, edges = _flat.table_of(tensors, kinds, "node"), _flat.table_of(tensors, kinds, "edge")
    size = _flat.count_rows(nodes)
    if len(tensors) == 0:
        raise ValueError("a level has no tensors")
    level = Level(size, list(tensors.values())[0].device, nodes, edges)  # noqa: RUF015
    if "edge_index" in edges.dense:
        level.edge_index = edges.dense.pop("edge_index").long()
    if len(edges.dense) > 0 and _flat.count_rows(edges) != level.edge_index.size(-1):
        raise ValueError(f"{list(edges.dense.keys())} must have a row for each edge")
    if "super_index" in nodes.dense and not is_highest:
        level.super_index = nodes.dense.pop("super_index").long()
    if "sub" in nodes.ragged and not is_lowest:
        sub = nodes.ragged.pop("sub")
        level.sub_pointers, level.sub_points = sub[0], sub[1]
    if "batch" in nodes.dense and "ptr" in tensors:
        level.ptr = tensors["ptr"].long()
        level.remove("batch")
        for key in level.instance_keys():
            level.object_shifts[key] = _ragged.infer_object_shifts(nodes.ragged[key], level.ptr)
    level.forget_neighbors()
    return level


def has_entry_per_item(tensor: Tensor, ptr: Tensor) -> bool:
    return tensor.dim() > 0 and tensor.size(0) == ptr.size(0) - 1


def _close(
    selection: Selection, position: int, given: dict[str, Tensor], kinds: dict[str, str]
) -> dict[str, Tensor]:
    level, origins = selection.levels[position], selection.origins
    out: dict[str, Tensor] = {}
    for table in level.tables + [level.edges]:
        _flat.add_rows(table, out)
    if "edge_index" in given:
        out["edge_index"] = level.edge_index
    if "super_index" in given and position + 1 < len(selection.levels):
        out["super_index"] = level.super_index
    if "sub_pointers" in given and position > 0:
        out["sub_pointers"], out["sub_points"] = level.sub_pointers, level.sub_points
    for name, tensor in given.items():
        if kinds[name] == "global":
            out[name] = tensor
            if origins is not None:
                if "batch" not in given or "ptr" not in given:
                    out[name] = tensor.unsqueeze(0).index_select(0, origins)
                elif has_entry_per_item(tensor, given["ptr"]):
                    out[name] = tensor.index_select(0, origins)
    if level.is_batch():
        out["batch"], out["ptr"] = _ragged.owners(level.ptr, level.size, trusted=True), level.ptr
    return out


def _crop(selection: Selection, crop: Crop) -> None:
    position = selection.position(crop.i_level, "i_level")
    seeds = _steps.pick_seeds(
        selection, position, crop.k, crop.by_size, crop.by_class, crop.proportional, crop.use_batch
    )
    k_max = crop.k_max if crop.k_max > 0 else None
    idx, pointers = _steps.find_balls(selection, position, seeds, crop.r, k_max, crop.cylindrical)
    _steps.keep_subgraphs(selection, position, idx, pointers, crop.disjoint)


def run_chain(
    levels: list[dict[str, Tensor]],
    kinds: list[dict[str, str]],
    start: int,
    thin: Thin,
    crop: Crop,
    drop: Drop,
    cap: Cap,
) -> list[dict[str, Tensor]]:
    count, stop = len(levels), start + len(levels)
    if count == 0 or start < 0:
        raise ValueError(f"a NAG needs a level, from 0 up, but has {count} from {start}")
    selection = Selection(
        [_open(levels[i], kinds[i], i == 0, i == count - 1) for i in range(count)], start
    )

    _steps.thin(selection, thin.high, thin.low, thin.n_max, thin.n_min, None)
    if crop.k > 0:
        _crop(selection, crop)
    if drop.per_level:
        check_entries("ratio", len(drop.ratios), list(range(1, stop)))
    for i in range(stop - 1, max(start, 1) - 1, -1):
        ratio = drop.ratios[i - 1 if drop.per_level else 0]
        _steps.drop_segments(
            selection, i - start, ratio, drop.by_size, drop.by_class, drop.proportional
        )
    capped = addressed(cap.level, start, stop)
    if cap.nodes_per_level:
        check_entries("num_nodes", len(cap.num_nodes), capped)
    if cap.edges_per_level:
        check_entries("num_edges", len(cap.num_edges), capped)
    for entry, i in enumerate(capped):
        nodes = cap.num_nodes[entry if cap.nodes_per_level else 0]
        edges = cap.num_edges[entry if cap.edges_per_level else 0]
        _steps.restrict(selection, i - start, nodes, edges)

    selection.settle()
    return [_close(selection, i, levels[i], kinds[i]) for i in range(count)]
