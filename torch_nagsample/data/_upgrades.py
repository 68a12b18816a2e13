"""Giving what earlier releases stored the meaning that it had.

Version 0.1 wrote format 1, which has no roles. Versions 0.2 and 0.3 wrote format 2, and guessed
a role that was not stated from the words of its name. Their rule stands here unchanged, for that
alone. `data` is a `Store` throughout, which imports this module.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from .._selection._index import holds_integers
from .._selection._references import shifted
from .._selection._roles import default_role, is_histogram, letters, pulse_codes

PICKLE_FORMAT = 3

_NOT_NODES = {"super", "batch", "edge", "face", "class", "label", "instance", "segment", "cluster"}
_NOT_NODES |= {"obj", "object", "orig", "original", "raw", "global", "sample", "item", "graph"}
_NOT_NODES |= {"scene", "room", "scan", "tile", "file", "frame", "voxel", "material", "time"}
_MEASURE_PARTS = "size", "count", "length", "area", "score", "prob", "weight"
_CATEGORY_PARTS = "label", "class", "instance", "segment", "semantic", "categor", "cluster", "flag"
_CATEGORY_WORDS = {"id", "ids", "idx", "seg", "sem", "inst", "obj", "object", "pred", "gt", "mask"}
_CATEGORY_WORDS |= {"code", "type", "is"}


def pickle_format(state: Mapping[str, Any]) -> int:
    return state.get("_pickle_format", 2 if "_roles" in state else 1)


def guessed_role(key: str, tensor: Tensor) -> str:
    """The role that format 2 gives a tensor by its name and type."""
    role, name = default_role(key, tensor), re.sub("[- .]", "_", key.lower())
    if tensor.dtype != torch.bool and letters(key).startswith("wavepacket"):
        return "record"
    if key == "y" and tensor.is_floating_point():
        return "count" if is_histogram(tensor) else "category"
    if role != "category" or not holds_integers(tensor) or key in ("y", "is_val", "sub", "ptr"):
        return role
    is_edge_list = "edge_index" in key or key.endswith("edge_label_index")
    is_index = key.endswith("_index") and _NOT_NODES.isdisjoint(key.split("_"))
    if tensor.dim() > 0 and (is_edge_list or is_index):
        return "reference"
    words = set(name.split("_"))
    if words & {"hist", "histogram"}:
        return "count"
    if any(part in name for part in _MEASURE_PARTS) or words & {"n", "num"}:
        return "measure"
    is_category = (
        any(part in name for part in _CATEGORY_PARTS)
        or words & _CATEGORY_WORDS
        or letters(key) in pulse_codes()
        or name.endswith(("id", "ids", "index"))
    )
    return "category" if is_category and not name.endswith(("grid", "centroid")) else "measure"


def stored_role(key: str, tensor: Tensor, nodes: int, format_: int) -> str:
    """The role of an attribute that was stored without one, in a cloud of so many nodes."""
    role = guessed_role(key, tensor)
    if role != "reference" or key in ("edge_index", "neighbor_index"):
        return role
    # Version 0.1 took no `*_index` for a reference, and later ones only one whose values fit.
    numbers = tensor.long()
    if nodes and bool(((numbers < -1) | (numbers >= nodes)).any()):
        return "category"
    return default_role(key, tensor) if format_ == 1 else role


def state_guessed_roles(data: Any, keys: Iterable[str], format_: int) -> None:
    """States the role that each of `keys` was stored with, where today's default is another."""
    for key in keys:
        if key in data._roles or not isinstance(data[key], Tensor):
            continue
        if (role := stored_role(key, data[key], data.num_nodes, format_)) != data._role(key):
            data._roles[key] = role


def upgrade_batch_references(batch: Any) -> None:
    """Shifts the references of a batch of format 1, which has them as its items did."""
    begins = batch.ptr[batch.batch.long()]
    for key in batch._references("node"):
        numbers = batch[key].long()
        ends = batch.batch.long().take(numbers.clamp(0, batch.num_nodes - 1))
        own = batch.batch.view(-1, *[1] * (numbers.dim() - 1))
        # Those that were computed on the batch itself name its nodes already.
        if not bool(((ends == own) | (numbers < 0)).all()):
            batch._values[key] = shifted(numbers, begins)
    joined: dict[int, dict[str, Any]] = {}
    for key in filter(batch._has_entry_per_item, batch._keys_of("global")):
        for i, entry in enumerate(batch[key]):
            joined.setdefault(i, {"num_nodes": int(batch.ptr[i + 1] - batch.ptr[i])})[key] = entry
    items = [batch._new_data() for _ in joined]
    for item, attributes in zip(items, joined.values()):
        item._fill(attributes, dict.fromkeys(attributes, "global"))
    for key in batch._references("global"):
        if key in batch._per_item and not any(key in item._tuples() for item in items):
            batch._roles[key] = "category"
    for tuples, described in {k: v for item in items for k, v in item._tuples().items()}.items():
        having = [(i, item) for i, item in enumerate(items) if tuples in item]
        parts = [shifted(item[tuples], batch.ptr[i]) for i, item in having]
        batch._values[tuples] = torch.cat(parts, -1)
        batch._roles.pop(tuples, None)
        for key in described:
            batch._values[key] = torch.cat([item[key] for _, item in having])
        batch._per_item -= {tuples, *described}
