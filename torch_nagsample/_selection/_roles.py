"""The one table of what an attribute's name and type say about it. Scriptable.

TorchScript sees no module-level lists, so each list of names stands in the function that uses it.
Two roles are known only here and to those who act on them: "guess" is a measure that nothing says
to be one, and "color16" is a colour that counts to 65535 in a wider type.
"""

import torch
from torch import Tensor

ROLES = ("measure", "position", "direction", "color", "category", "record", "count", "reference")


def public_role(role: str) -> str:
    return "measure" if role == "guess" else "color" if role == "color16" else role


def named_kind(key: str) -> str:
    """One of "node", "edge" and "global", or "" where the name does not decide."""
    if key in ["pos", "x", "y", "rgb", "normal", "batch", "obj", "obj_pred", "sub", "super_index"]:
        return "node"
    # The second is a field of every LAS point.
    if key.startswith("v_edge_") or key == "edge_of_flight_line":
        return "node"
    if key == "ptr" or is_frame(key) or _is_other_edge_list(key):
        return "global"
    return "edge" if key.startswith("edge_") else ""


def is_frame(key: str) -> bool:
    """Of the globals that have a number for each axis."""
    return key in ["pos_offset", "grid_size"]


def keeps_its_type(key: str) -> bool:
    """Under a cast, as no narrower type would do."""
    return key in ["pos_offset", "ptr"]


def _is_other_edge_list(key: str) -> bool:
    return key != "edge_index" and ("edge_index" in key or key.endswith("edge_label_index"))


def _mentions(name: str, parts: list[str]) -> bool:
    return any([part in name for part in parts])  # noqa: C419


def _has_word(name: str, wanted: list[str]) -> bool:
    return any([word in wanted for word in name.split("_")])  # noqa: C419


def _plain(key: str) -> str:
    return key.lower().replace("-", "_").replace(" ", "_").replace(".", "_")


def names_a_category(key: str) -> bool:
    name = _plain(key)
    if _mentions(name, ["size", "count", "length", "area", "score", "prob", "weight"]):
        return False
    if _has_word(name, ["n", "num"]) or name.endswith("grid") or name.endswith("centroid"):
        return False
    stems = ["label", "class", "instance", "segment", "semantic", "categor", "cluster", "flag"]
    words = ["id", "ids", "idx", "seg", "sem", "inst", "obj", "object", "pred", "gt", "mask"]
    words += ["code", "type", "is"]
    if _mentions(name, stems) or _has_word(name, words) or letters(key) in pulse_codes():
        return True
    return name.endswith("id") or name.endswith("ids") or name.endswith("index")


def pulse_codes() -> list[str]:
    """LAS's codes and then its flags, in the order in which they choose a voxel's member."""
    flags = ["withheld", "overlap", "synthetic", "keypoint", "scannerchannel"]
    return ["pointsourceid", "userdata"] + flags + ["scandirectionflag", "edgeofflightline"]


def letters(key: str) -> str:
    """The same for each program's spelling of a LAS field."""
    return _plain(key).replace("_", "")


def describes_a_return(key: str) -> bool:
    name = letters(key)
    returns = ["gpstime", "returnnumber", "numberofreturns", "scanangle", "scananglerank"]
    waves = name.startswith("wavepacket") or name == "returnpointwavelocation"
    return name in returns or waves or key in ["x_t", "y_t", "z_t"]


def _names_nodes(key: str, dimensions: int) -> bool:
    if key == "edge_index" or _is_other_edge_list(key):
        return dimensions > 0
    if key == "face":
        return dimensions == 2
    # These number something else than the level's own nodes.
    others = ["super", "batch", "edge", "face", "class", "label", "instance", "segment", "cluster"]
    others += ["obj", "object", "orig", "original", "raw", "global", "sample", "item", "graph"]
    others += ["scene", "room", "scan", "tile", "file", "frame", "voxel", "material", "time"]
    return key.endswith("_index") and dimensions > 0 and not _has_word(key, others)


def role_by_name(key: str, holds: str, dimensions: int, is_wide: bool) -> str:
    """`holds` is "floats", "integers" or "booleans"; `is_wide` is for several columns."""
    name = key.lower()
    if holds == "booleans":
        return "category"
    if key == "pos":
        return "position"
    if key in ["normal", "mean_normal"]:
        return "direction"
    if name in ["rgb", "mean_rgb", "nir"]:
        return "color"
    if key == "node_size" or (key == "y" and is_wide):
        return "count"
    if holds_labels(key):
        return "category"
    if describes_a_return(key) or key in ["batch", "node_id"]:
        return "record"
    if holds == "floats" or name in ["intensity", "coords", "rgb_raw"]:
        return "measure"
    if _names_nodes(key, dimensions):
        return "reference"
    if _has_word(_plain(key), ["hist", "histogram"]):
        return "count"
    return "category" if key == "sub" or names_a_category(key) else "guess"


def default_role(key: str, tensor: Tensor) -> str:
    holds = "floats" if tensor.is_floating_point() or tensor.is_complex() else "integers"
    holds = "booleans" if tensor.dtype == torch.bool else holds
    return role_by_name(key, holds, tensor.dim(), key == "y" and is_histogram(tensor))


def is_histogram(labels: Tensor) -> bool:
    return labels.dim() == 2 and labels.size(1) > 1


def holds_labels(key: str) -> bool:
    """Of the attributes that a voxel has one label of, even where they come as histograms."""
    return key in ["y", "super_index", "is_val"]


def gathers(key: str) -> str:
    """What a voxel lists of all its points under this name: "members", "instances" or nothing."""
    return "members" if key == "sub" else "instances" if key in ["obj", "obj_pred"] else ""


def holds_object_ids(key: str, tensor: Tensor) -> bool:
    """Plain ids, as they are before voxel sampling makes InstanceData of them."""
    is_whole = not tensor.is_floating_point() and tensor.dtype != torch.bool
    return gathers(key) == "instances" and tensor.dim() == 1 and is_whole


def color_keys(in_any_space: bool) -> list[str]:
    """What the colour transforms take."""
    others = ["lab", "mean_lab", "hsv", "mean_hsv"]
    return ["rgb", "mean_rgb"] + (others if in_any_space else [])


def is_neighborhood(key: str) -> bool:
    """The nearest nodes are others after a selection, so these are dropped and not renumbered."""
    return key in ["neighbor_index", "neighbor_distance"]


def may_name_other_things(key: str, values: Tensor, nodes: int) -> bool:
    """Of a reference by name: whether its values show that it is none."""
    if key == "edge_index" or is_neighborhood(key) or values.numel() == 0:
        return False
    numbers = values.long()
    return bool(((numbers < -1) | (numbers >= nodes)).any())


def lists_tuples(key: str, tensor: Tensor) -> bool:
    """Whether the name makes a reference's columns tuples of nodes, whatever its count of rows."""
    return key == "face" and default_role(key, tensor) == "reference"


def describes(key: str, tuples: str) -> bool:
    """Whether an attribute is named for a list of tuples, as edge_label is for edge_label_index."""
    stem = tuples.replace("_index", "")
    is_free = named_kind(key) in ["", "edge"] and key != "edge_index"
    return key != tuples and is_free and (key == stem or key.startswith(stem + "_"))


def full_scale(colors: Tensor, role: str) -> int:
    """The value of white."""
    if colors.is_floating_point():
        # Noise and interpolation carry floats a little beyond 1.
        if colors.numel() == 0 or not bool((colors >= 2).any()):
            return 1
    elif colors.element_size() == 1:
        return 255
    is_unsigned_16 = colors.element_size() == 2 and not colors.is_signed()
    return 65535 if role == "color16" or is_unsigned_16 else 255


def counting_order(keys: list[str]) -> list[str]:
    """The order in which attributes are asked how many nodes there are."""
    first: list[str] = []
    for key in ["pos", "x", "super_index", "sub"]:
        if key in keys:
            first.append(key)
    return first + keys


def role_of_field(key: str, tensor: Tensor, bytes_in_file: int) -> str:
    """Of a column of a point-cloud file, where unscaled integers are codes and name no points."""
    role = default_role(key, tensor)
    if not tensor.is_floating_point():
        if role == "color" and bytes_in_file == 2:
            return "color16"
        return "category" if role in ["guess", "reference"] else role
    # CloudCompare stores every field as floats.
    is_code = role == "measure" and names_a_category(key)
    return "category" if is_code and not bool((tensor.frac().abs() > 0).any()) else role
