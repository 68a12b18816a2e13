"""SPT's compiled packages, as far as it uses them, on our operators."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from ..._bridge.imports import can_import, supply
from ..._bridge.stand_ins import TORCH_SCATTER, public_members
from ...ops.voxel import grid_cluster
from . import cut_pursuit, frnn, pgeof, torchsparse

_PACKAGES: list[dict[str, dict[str, Any]]] = [
    TORCH_SCATTER,
    {"torch_cluster": {"grid_cluster": grid_cluster}},
    {"pgeof": public_members(pgeof)},
    {"grid_graph": {"edge_list_to_forward_star": cut_pursuit.edge_list_to_forward_star}},
    {"pycut_pursuit": {}, "pycut_pursuit.cp_d0_dist": {"cp_d0_dist": cut_pursuit.cp_d0_dist}},
    {
        "torchsparse": {"SparseTensor": torchsparse.SparseTensor},
        "torchsparse.nn": public_members(torchsparse),
    },
]
# SPT 2's installer builds two packages in these folders, which SPT itself puts on the path later.
_BUILT_IN_PLACE = "grid_graph/python/bin", "parallel_cut_pursuit/python/wrappers"


def supply_frnn() -> None:
    """FRNN needs a GPU, and SPT imports it from a folder of its own."""
    if not (torch.cuda.is_available() and importlib.util.find_spec("frnn")):
        module: Any = SimpleNamespace(frnn=frnn)
        sys.modules.setdefault("src.dependencies.FRNN", module)


def supply_missing(src: Path) -> list[str]:
    """Stands in for each package that cannot be imported, and returns their names.

    `src` is SPT's folder. PyG must have been imported, or it would take the stand-ins for the real
    packages.
    """
    folders = (src / "dependencies" / name for name in _BUILT_IN_PLACE)
    sys.path += [str(folder) for folder in folders if folder.is_dir()]
    supplied = [next(iter(modules)) for modules in _PACKAGES if supply(modules)]
    # SPT 2 imports cut-pursuit by its older name.
    if not can_import("cp_d0_dist"):
        sys.modules["cp_d0_dist"] = sys.modules["pycut_pursuit.cp_d0_dist"]
    return supplied


def replaces_cut_pursuit() -> bool:
    """Whether the imported SPT calls our solver where it means to call cut-pursuit."""
    module = sys.modules.get("src.transforms.partition")
    return getattr(module, "cp_d0_dist", None) is cut_pursuit.cp_d0_dist
