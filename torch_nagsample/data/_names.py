"""What an attribute's name says about it. Scriptable, for `torch_nagsample.nn`."""

import torch
from torch import Tensor


def named_kind(key: str) -> str:
    """One of "node", "edge" and "global", or "" where the name does not decide."""
    if key in ["pos", "x", "y", "rgb", "normal", "batch", "obj", "obj_pred", "sub", "super_index"]:
        return "node"
    # The second is a field of every LAS point.
    if key.startswith("v_edge_") or key == "edge_of_flight_line":
        return "node"
    if key.startswith("edge_"):
        return "edge"
    return "global" if key in ["ptr", "pos_offset", "grid_size"] else ""


def holds_object_ids(key: str, tensor: Tensor) -> bool:
    """Plain ids, as they are before voxel sampling makes InstanceData of them."""
    is_whole = not tensor.is_floating_point() and tensor.dtype != torch.bool
    return key in ["obj", "obj_pred"] and tensor.dim() == 1 and is_whole


def counting_order(keys: list[str]) -> list[str]:
    """The order in which attributes are asked how many nodes there are."""
    first: list[str] = []
    for key in ["pos", "x", "super_index", "sub"]:
        if key in keys:
            first.append(key)
    return first + keys


def flat_names(key: str, parts: int) -> list[str]:
    """What `to_tensors` calls the tensors of a Cluster (2 parts) or of InstanceData (4)."""
    fields = ["pointers", "points"] if parts == 2 else ["pointers", "obj", "count", "y"]
    return [key + "_" + field for field in fields]


def ragged_parts(names: list[str]) -> dict[str, int]:
    """The attributes whose tensors are among these flat names, and how many each has."""
    found: dict[str, int] = {}
    for name in names:
        if name.endswith("_pointers"):
            key = name[: -len("_pointers")]
            for parts in [2, 4]:
                if all([flat in names for flat in flat_names(key, parts)]):  # noqa: C419
                    found[key] = parts
    return found
