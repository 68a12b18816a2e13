"""What an attribute's name and type say about it, where no role was stated.

A short table of exact names comes first. Any other float is a measure, and any other integer or
boolean is a category. No role depends on the values.

One role is internal: "color16" is a colour that counts to 65535 in a wider integer type.
TorchScript sees no module-level lists, so each list of names stands in the function that uses it.
"""

import torch
from torch import Tensor

ROLES = ("measure", "position", "direction", "color", "category", "record", "count", "reference")


def public_role(role: str) -> str:
    return "color" if role == "color16" else role


def default_role(key: str, tensor: Tensor) -> str:
    if tensor.dtype == torch.bool:
        return "category"
    if key == "pos":
        return "position"
    if key in ["normal", "mean_normal"]:
        return "direction"
    if is_color(key):
        return "color"
    if key == "y" and tensor.is_floating_point():
        return "measure"
    if key == "node_size" or (key == "y" and is_histogram(tensor)):
        return "count"
    if holds_labels(key):
        return "category"
    if describes_a_return(key) or key in ["batch", "node_id"]:
        return "record"
    is_float = tensor.is_floating_point() or tensor.is_complex()
    if is_float or key.lower() in ["intensity", "coords", "rgb_raw"]:
        return "measure"
    has_node_shape = tensor.dim() == 2 if key == "face" else tensor.dim() > 0
    if _is_other_edge_list(key):
        has_node_shape = tensor.dim() == 2 and tensor.size(0) == 2
    return "reference" if names_nodes(key) and has_node_shape else "category"


def names_nodes(key: str) -> bool:
    """Whether integers under this name, in the right shape, name the level's own nodes."""
    return key in ["edge_index", "face", "neighbor_index"] or _is_other_edge_list(key)


def _is_other_edge_list(key: str) -> bool:
    """Such as `neg_edge_index` and `edge_label_index`, beside the graph's own `edge_index`."""
    has_the_words = "_edge_index_" in "_" + key + "_"
    return key != "edge_index" and (has_the_words or key.endswith("edge_label_index"))


def is_color(key: str) -> bool:
    return key.lower() in ["rgb", "mean_rgb", "nir"]


def letters(key: str) -> str:
    """A LAS field's name without case or separators, as each program spells those its own way."""
    return key.lower().replace("_", "").replace("-", "").replace(" ", "").replace(".", "")


def describes_a_return(key: str) -> bool:
    """Whether this is one of the LAS fields that make sense only together, for one laser return."""
    names = ["gpstime", "returnnumber", "numberofreturns", "scanangle", "scananglerank"]
    names += ["wavepacketindex", "wavepacketoffset", "wavepacketsize", "returnpointwavelocation"]
    return letters(key) in names or key in ["x_t", "y_t", "z_t"]


def pulse_codes() -> list[str]:
    """LAS's codes and then its flags, in the order in which they choose a voxel's member."""
    flags = ["withheld", "overlap", "synthetic", "keypoint", "scannerchannel"]
    return ["pointsourceid", "userdata"] + flags + ["scandirectionflag", "edgeofflightline"]


def is_histogram(labels: Tensor) -> bool:
    return labels.dim() == 2 and labels.size(1) > 1


def holds_labels(key: str) -> bool:
    """Whether this is one of the attributes that Superpoint Transformer's voxels vote on."""
    return key in ["y", "super_index", "is_val"]


def gathers(key: str) -> str:
    """What a voxel lists of all its points under this name: "members", "instances" or nothing."""
    return "members" if key == "sub" else "instances" if key in ["obj", "obj_pred"] else ""


def holds_object_ids(key: str, tensor: Tensor) -> bool:
    """Whether these are plain ids, as they are before voxel sampling makes InstanceData of them."""
    is_integer = not tensor.is_floating_point() and tensor.dtype != torch.bool
    return gathers(key) == "instances" and tensor.dim() == 1 and is_integer


def color_keys(in_any_space: bool) -> list[str]:
    """The attributes that the colour transforms change."""
    others = ["lab", "mean_lab", "hsv", "mean_hsv"]
    return ["rgb", "mean_rgb"] + (others if in_any_space else [])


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


def is_neighborhood(key: str) -> bool:
    """Whether a selection drops this attribute, since it changes which nodes are the nearest."""
    return key in ["neighbor_index", "neighbor_distance"]


def is_frame(key: str) -> bool:
    """Whether this is one of the globals that have a number for each axis."""
    return key in ["pos_offset", "grid_size"]


def keeps_its_type(key: str) -> bool:
    """Whether a cast leaves this attribute alone, as no narrower type would hold it."""
    return key in ["pos_offset", "ptr"]


def named_kind(key: str) -> str:
    """One of "node", "edge" and "global", or "" where the name does not decide."""
    if key in ["pos", "x", "y", "rgb", "normal", "batch", "obj", "obj_pred", "sub", "super_index"]:
        return "node"
    # edge_of_flight_line is a field of every LAS point.
    if key.startswith("v_edge_") or key == "edge_of_flight_line":
        return "node"
    if key == "ptr" or is_frame(key):
        return "global"
    return "edge" if key.startswith("edge_") and not _is_other_edge_list(key) else ""


def lists_tuples(key: str, tensor: Tensor) -> bool:
    """Whether the columns are tuples of nodes, even where there is a row for each node."""
    return (key == "face" or _is_other_edge_list(key)) and default_role(key, tensor) == "reference"


def _is_named_after(key: str, tuples: str) -> bool:
    stem = tuples.replace("_index", "")
    is_free = named_kind(key) in ["", "edge"] and key != "edge_index"
    return is_free and (key == stem or key.startswith(stem + "_"))


def match_tuples(lists: dict[str, Tensor], others: dict[str, Tensor]) -> dict[str, list[str]]:
    """For each list of tuples of nodes, those of `others` that describe its tuples.

    Such an attribute has a row for each tuple and is named after the list, as `edge_label` is after
    `edge_label_index`. Where several lists fit, the one with the longest name has it.
    """
    found: dict[str, list[str]] = {}
    for tuples in lists:
        found[tuples] = torch.jit.annotate(list[str], [])
    for key, tensor in others.items():
        closest = ""
        for tuples, nodes in lists.items():
            is_closer = _is_named_after(key, tuples) and len(tuples) > len(closest)
            if is_closer and tensor.dim() > 0 and tensor.size(0) == nodes.size(-1):
                closest = tuples
        if closest != "":
            found[closest].append(key)
    return found


def counting_order(keys: list[str]) -> list[str]:
    """The order in which attributes are asked how many nodes there are."""
    first: list[str] = []
    for key in ["pos", "x", "super_index", "sub"]:
        if key in keys:
            first.append(key)
    return first + keys
