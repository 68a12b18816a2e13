"""The training chain on flat levels. Scriptable."""

from typing import NamedTuple

from torch import Tensor

from .._selection import _ragged
from .._selection._level import Level
from .._selection._references import moved_attributes, widened
from .._selection._roles import is_frame
from .._selection._selection import Selection
from ..transforms import _steps
from ..transforms._steps import Cap, Drop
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


def _open(
    tensors: dict[str, Tensor],
    kinds: dict[str, str],
    roles: dict[str, str],
    is_lowest: bool,
    is_highest: bool,
) -> Level:
    nodes, edges = _flat.table_of(tensors, kinds, "node"), _flat.table_of(tensors, kinds, "edge")
    size = _flat.count_rows(nodes)
    if len(tensors) == 0:
        raise ValueError("a level has no tensors")
    level = Level(size, list(tensors.values())[0].device, nodes, edges)  # noqa: RUF015
    level.take_links(is_lowest, is_highest)
    level.edge_index, level.super_index = level.edge_index.long(), level.super_index.long()
    if len(edges.dense) > 0 and _flat.count_rows(edges) != level.edge_index.size(-1):
        raise ValueError(f"{list(edges.dense.keys())} must have a row for each edge")
    if "batch" in nodes.dense and "ptr" in tensors:
        level.ptr = tensors["ptr"].long()
        level.remove("batch")
        for key in level.object_keys():
            objects = nodes.ragged[key] if key in nodes.ragged else [nodes.dense[key]]
            level.object_shifts[key] = _ragged.infer_object_shifts(objects, level.ptr)
    level.forget_neighbors()
    level.references = _flat.find_references(nodes.dense, kinds, roles)
    level.take_tuples(_flat.find_tuples(tensors, kinds, roles), tensors)
    # A traced graph must know the types of the results, whether or not anything is selected.
    for key in level.references:
        nodes.dense[key] = widened(nodes.dense[key])
    for key in level.tuples:
        level.tuple_values[key] = widened(level.tuple_values[key])
    return level


def has_entry_per_item(name: str, tensor: Tensor, ptr: Tensor) -> bool:
    return tensor.dim() > (1 if is_frame(name) else 0) and tensor.size(0) == ptr.size(0) - 1


def _close(
    selection: Selection, position: int, given: dict[str, Tensor], kinds: dict[str, str]
) -> dict[str, Tensor]:
    level, origins = selection.levels[position], selection.origins
    out = _flat.tensors_of(moved_attributes(level))
    for name, tensor in given.items():
        if kinds[name] == "global" and name not in out:
            out[name] = tensor
            if origins is not None:
                if "batch" not in given or "ptr" not in given:
                    out[name] = tensor.unsqueeze(0).index_select(0, origins)
                elif has_entry_per_item(name, tensor, given["ptr"]):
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
    roles: dict[str, str],
    start: int,
    thin: Thin,
    crop: Crop,
    drop: Drop,
    cap: Cap,
) -> list[dict[str, Tensor]]:
    count = len(levels)
    if count == 0 or start < 0:
        raise ValueError(f"a NAG needs a level, from 0 up, but has {count} from {start}")
    selection = Selection(
        [_open(levels[i], kinds[i], roles, i == 0, i == count - 1) for i in range(count)], start
    )

    _steps.thin(selection, thin.high, thin.low, thin.n_max, thin.n_min, None)
    if crop.k > 0:
        _crop(selection, crop)
    _steps.drop_segments(selection, drop)
    _steps.restrict_levels(selection, cap)

    selection.settle()
    return [_close(selection, i, levels[i], kinds[i]) for i in range(count)]
