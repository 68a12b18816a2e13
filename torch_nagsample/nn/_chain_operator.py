"""The training chain as one operator, for `torch.compile` and `torch.export`.

The chain branches on sizes that depend on the data, which a traced graph cannot do.
"""

import functools
import json
from typing import Any

import torch
from torch import Tensor

from .._selection._ragged import flat_names, ragged_parts
from .._selection._references import widened
from .._selection._roles import is_neighborhood
from .._torch_private import is_view
from ..data._upgrades import guessed_role
from ..ops._fake import fake_random, indices, pointer_count, unknown_length
from ..transforms._steps import Cap, Drop
from . import _flat
from ._chain_steps import Crop, Thin, has_entry_per_item, run_chain

Levels = list[dict[str, Tensor]]
Kinds = list[dict[str, str]]

# Schemas have no dicts, so the names, kinds and roles of the tensors travel as one string.
_FIELD, _ENTRY, _LEVEL = "\x1f", "\x1e", "\x1d"

# Older versions of torch lack cudagraph_unsafe.
_TAGS = ("pt2_compliant_tag", "nondeterministic_seeded", "cudagraph_unsafe")

torch.library.define(
    "nagsample::_training_chain",
    "(Tensor[] tensors, str layout, int start, str settings) -> Tensor[]",
    tags=[getattr(torch.Tag, name) for name in _TAGS if hasattr(torch.Tag, name)],
)


def describe(kinds: Kinds, roles: dict[str, str]) -> str:
    entries = [
        [_FIELD.join([name, kind, roles.get(name, "")]) for name, kind in level.items()]
        for level in kinds
    ]
    return _LEVEL.join([_ENTRY.join(level) for level in entries])


def _unpack(
    tensors: list[Tensor], layout: str, settings: str
) -> tuple[Levels, Kinds, dict[str, str], tuple[Thin, Crop, Drop, Cap]]:
    entries = [[own.split(_FIELD) for own in level.split(_ENTRY)] for level in layout.split(_LEVEL)]
    remaining = iter(tensors)
    levels = [{entry[0]: next(remaining) for entry in level} for level in entries]
    kinds = [{entry[0]: entry[1] for entry in level} for level in entries]
    # A program that was exported before 0.4 has no third field, and keeps the roles that it had.
    roles = {
        name: role
        for level, own in zip(levels, entries)
        for name, _, *stated in own
        if (role := stated[0] if stated else guessed_role(name, level[name]))
    }
    thin, crop, drop, cap = json.loads(settings)
    return levels, kinds, roles, (Thin(*thin), Crop(*crop), Drop(*drop), Cap(*cap))


def _result_names(given: dict[str, Any], splits: bool) -> list[str]:
    names = [name for name in given if not is_neighborhood(name)]
    return names + [name for name in ("batch", "ptr") if splits and name not in names]


def _splits(crop: Crop) -> bool:
    return crop.k > 0 and crop.disjoint


@torch.library.impl("nagsample::_training_chain", "CompositeExplicitAutograd")
def _run(tensors: list[Tensor], layout: str, start: int, settings: str) -> list[Tensor]:
    levels, kinds, roles, steps = _unpack(tensors, layout, settings)
    results = run_chain(levels, kinds, roles, start, *steps)
    # An operator's results must be packed, and share no memory with its inputs or each other.
    flat, seen = [], {tensor.untyped_storage().data_ptr() for tensor in tensors}
    for level, result in zip(levels, results):
        for name in _result_names(level, _splits(steps[1])):
            tensor = result[name]
            if (
                tensor.untyped_storage().data_ptr() in seen
                or is_view(tensor)
                or not tensor.is_contiguous()
            ):
                tensor = tensor.clone(memory_format=torch.contiguous_format)
            seen.add(tensor.untyped_storage().data_ptr())
            flat.append(tensor)
    return flat


def _fake_level(
    level: dict[str, Tensor],
    kinds: dict[str, str],
    roles: dict[str, str],
    items: Any,
    is_highest: bool,
) -> dict[str, Tensor]:
    """`items` gives the count of the new batch's items, or is None without one."""
    rows = {"node": unknown_length(), "edge": unknown_length() if "edge" in kinds.values() else 0}
    like, is_batch = next(iter(level.values())), "batch" in level and "ptr" in level
    out = {}
    for key, described in _flat.find_tuples(level, kinds, roles).items():
        count = unknown_length()
        out[key] = widened(level[key]).new_empty((*level[key].shape[:-1], count))
        out.update({n: level[n].new_empty((count, *level[n].shape[1:])) for n in described})
    for name, tensor in level.items():
        if name in out:
            continue
        shape = list(tensor.shape)
        if kinds[name] != "global":
            shape[:1] = [rows[kinds[name]]]
        elif items is not None and not is_batch:
            shape[:0] = [items()]
        elif items is not None and has_entry_per_item(name, tensor, level["ptr"]):
            shape[:1] = [items()]
        out[name] = tensor.new_empty(shape)
    for name in _flat.find_references(level, kinds, roles):
        out[name] = widened(out[name])
    for key, parts in ragged_parts([name for name in level if kinds[name] != "global"]).items():
        pointers, *values = flat_names(key, parts)
        out[pointers], count = indices(like, rows[kinds[pointers]] + 1), unknown_length()
        out.update({name: indices(like, count) for name in values})
    if "edge_index" in level:
        out["edge_index"] = indices(like, 2, rows["edge"])
    if "super_index" in level and not is_highest:
        out["super_index"] = indices(like, rows["node"])
    if is_batch or items is not None:
        out["batch"] = indices(like, rows["node"])
        out["ptr"] = indices(like, level["ptr"].shape[0] if items is None else pointer_count(None))
    return out


@fake_random("_training_chain")
def _fake_run(tensors: list[Tensor], layout: str, start: int, settings: str) -> list[Tensor]:
    levels, kinds, roles, steps = _unpack(tensors, layout, settings)
    # Made on first use, as torch refuses an unknown length that no result has.
    items = functools.cache(unknown_length) if _splits(steps[1]) else None
    flat = []
    for i, level in enumerate(levels):
        result = _fake_level(level, kinds[i], roles, items, i + 1 == len(levels))
        flat += [result[name] for name in _result_names(level, items is not None)]
    return flat


def run_as_one_operator(
    levels: Levels, kinds: Kinds, roles: dict[str, str], start: int, crop: Crop, settings: str
) -> Levels:
    tensors = [tensor for level in levels for tensor in level.values()]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise ValueError("a compiled TrainingChain has no gradient; detach its inputs")
    layout = describe(kinds, roles)
    results = iter(torch.ops.nagsample._training_chain(tensors, layout, start, settings))
    return [
        {name: next(results) for name in _result_names(level, _splits(crop))} for level in levels
    ]
