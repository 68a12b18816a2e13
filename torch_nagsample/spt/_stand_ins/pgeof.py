"""pgeof's shape features."""

import numpy as np
import torch

from ...ops.geometry import describe_shapes

_COLUMNS = "linearity planarity scattering verticality normal length surface volume curvature"


def compute_features_optimal(
    xyz: np.ndarray,
    nn: np.ndarray,
    nn_ptr: np.ndarray,
    k_min: int = 1,
    k_step: int = 1,
    k_min_search: int = 1,
    verbose: bool = False,
) -> np.ndarray:
    """`[sets, 11]` of float32, for sets of points in CSR form that are cut to their best size.

    pgeof adds that size as a twelfth column, which SPT does not read.
    """
    members, pointers = (torch.from_numpy(array.astype(np.int64)) for array in (nn, nn_ptr))
    pos = torch.from_numpy(xyz)
    found = describe_shapes(pos, members, pointers, False, k_min, k_step, k_min_search)
    return torch.cat([found[name] for name in _COLUMNS.split()], 1).numpy()


def compute_features(
    xyz: np.ndarray, nn: np.ndarray, nn_ptr: np.ndarray, k_min: int = 1, verbose: bool = False
) -> np.ndarray:
    """`[sets, 11]` of float32, for sets of points in CSR form."""
    return compute_features_optimal(xyz, nn, nn_ptr, k_min, k_step=-1)
