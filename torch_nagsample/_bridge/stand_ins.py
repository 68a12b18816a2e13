"""What stands in for the compiled packages that several programs need."""

from types import ModuleType
from typing import Any

import torch

from ..compat import torch_scatter


def public_members(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


TORCH_SCATTER = {
    "torch_scatter": public_members(torch_scatter) | {"__version__": torch_scatter.__version__},
    "torch_scatter.composite": public_members(torch_scatter.composite),
    "torch_scatter.utils": public_members(torch_scatter.utils),
}


def can_run_voxel_grid(pool: ModuleType) -> bool:
    """Whether that of PyG's `nn.pool` runs. It needs torch_cluster or, from PyG 2.8, pyg-lib."""
    try:
        pool.voxel_grid(torch.zeros(1, 3), 1.0)
    except Exception:  # Each release of PyG fails in its own way.
        return False
    return True
