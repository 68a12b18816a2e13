"""From the names in a checkpoint of Superpoint Transformer to those of our module."""

import re
from collections.abc import Mapping

from torch import Tensor

_RENAMINGS = {
    r"^net\.first_stage\.in_mlp": "point_mlp",
    r"^net\.h_edge_mlps": "edge_mlps",
    r"^net\.node_mlps": "segment_mlps",
    r"^net\.down_stages": "down_stages",
    r"^net\.up_stages\.0": "up_stage",
    r"^head\.(\d)\.classifier": r"heads.\1",
    r"transformer_blocks\.(\d)\.sa_norm": r"blocks.\1.norm",
    r"transformer_blocks\.(\d)\.sa\.": r"blocks.\1.",
}


def _in_an_mlp(match: re.Match) -> str:
    """Its MLPs list a linear map, a norm and an activation for each layer."""
    layer, place = divmod(int(match[1]), 3)
    return f".{'norms' if place else 'linears'}.{layer}."


def our_name(name: str) -> str:
    for old, new in _RENAMINGS.items():
        name = re.sub(old, new, name)
    return re.sub(r"\.mlp\.(\d+)\.", _in_an_mlp, name)


def renamed(theirs: Mapping[str, Tensor], ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights of `theirs` under our names. They must be just those that `ours` has."""
    names = {our_name(name): name for name in theirs if name.startswith(("net.", "head."))}
    if not names:
        raise ValueError("there are no weights named net.*; of a checkpoint, pass its 'state_dict'")
    for own, name in names.items():
        if own not in ours:
            raise ValueError(f"{name} is of a layer that this model does not have")
        if theirs[name].shape != ours[own].shape:
            raise ValueError(
                f"{name} is {list(theirs[name].shape)}, but this model needs "
                f"{list(ours[own].shape)}; build it with the checkpoint's features and sizes"
            )
    if lacking := [own for own in ours if own not in names]:
        raise ValueError(f"the checkpoint has no weights for {lacking[0]}")
    return {own: theirs[name] for own, name in names.items()}
