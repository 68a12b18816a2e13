"""PLY files."""

from functools import partial
from pathlib import Path

import numpy as np

from ._fields import Fields
from ._files import require


def read(path: Path) -> Fields:
    plyfile = require("plyfile", "files")
    ply = plyfile.PlyData.read(str(path), mmap="r")
    if "vertex" not in ply:
        raise ValueError(f"it has no element 'vertex', only {[element.name for element in ply]}")
    vertices = ply["vertex"].data
    # Properties that are lists have no row of fixed length to become.
    names = [name for name in vertices.dtype.names if vertices.dtype[name].kind != "O"]
    axes = [axis if axis in names else axis.upper() for axis in "xyz"]
    if not set(axes) <= set(names):
        raise ValueError(f"its vertices need x, y and z, but have {', '.join(names)}")

    def column(name: str) -> np.ndarray:
        return np.array(vertices[name])

    return Fields(
        pos=np.stack([column(axis).astype(np.float64) for axis in axes], axis=1),
        tolerance=0.0,
        columns={name: partial(column, name) for name in names if name not in axes},
    )
