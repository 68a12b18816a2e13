"""What our steps share: their base class, and operators on Pointcept's NumPy arrays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..ops.geometry import column_bounds, map_affine
from ..ops.select import gather_rows

Cloud = dict[str, Any]
# Pointcept's class of the same name follows each of ours in the order of bases. It brings the
# constructor, the settings and what `super()` reaches.
_Stock: Any = object


class Step(_Stock):
    """The methods that we put in front of those of one of Pointcept's steps."""

    # The step works on these keys, and needs the first.
    vector_keys: tuple[str, ...] = ("coord",)

    def knows_options(self) -> bool:
        """Whether `run` covers the step's settings. If not, the step stays Pointcept's."""
        return True

    def run(self, data: Cloud) -> Any:
        """The step on the kernels. Some steps keep Pointcept's call, and replace what it calls."""
        return super().__call__(data)

    def __call__(self, data: Cloud) -> Any:
        needed, *optional = self.vector_keys
        arrays = [data.get(needed), *(data[key] for key in optional if key in data)]
        if self.knows_options() and all(map(holds_vectors, arrays)):
            return self.run(data)
        return super().__call__(data)


def holds_vectors(value: Any) -> bool:
    """Whether this is an array of float32 or float64 with three columns and a row."""
    return (
        isinstance(value, np.ndarray)
        and value.dtype in (np.float32, np.float64)
        and value.shape[1:] == (3,)
        and len(value) > 0
    )


def tensor_of(array: np.ndarray) -> Tensor:
    """Shares the array's memory, unless it is strided or read-only."""
    return torch.from_numpy(np.require(array, requirements=["C", "A", "W"]))


def draw_seed() -> int:
    """From NumPy's generator, which Pointcept seeds in each worker."""
    return int(np.random.randint(2**63, dtype=np.int64))


def bounds(array: np.ndarray, key: str = "coord") -> np.ndarray:
    """The minimum of each column, and below it the maximum."""
    try:
        return column_bounds(tensor_of(array)).numpy()
    except ValueError as error:
        raise ValueError(str(error).replace("pos", key, 1)) from None


def mapped(
    array: np.ndarray,
    linear: ArrayLike = 1,
    shift: ArrayLike = 0,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> np.ndarray:
    """`clip(linear @ row + shift, *limits)` for each row. `linear` is a matrix, or its diagonal."""
    matrix = np.asarray(linear, float)
    if matrix.ndim < 2:
        matrix = np.eye(3) * matrix
    offsets = np.zeros(3) + np.ravel(shift)
    return map_affine(tensor_of(array), matrix.ravel().tolist(), offsets.tolist(), *limits).numpy()


def _fits_torch(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    return value.dtype.kind in "biuf" and value.dtype.isnative and value.itemsize <= 8


def rows_of(data: Cloud, keys: Iterable[str], idx: Tensor) -> Cloud:
    """The rows `idx` of those of the keys that `data` has."""
    values = {key: data[key] for key in keys if key in data}
    count = len(data["coord"])
    for key, value in values.items():
        if np.shape(value)[:1] != (count,):
            raise ValueError(
                f"{key} has the shape {tuple(np.shape(value))}, but coord has {count} rows; "
                "only keys with a row for each point can be cut"
            )
    numeric = [key for key, value in values.items() if _fits_torch(value)]
    gathered = dict(zip(numeric, gather_rows([tensor_of(values[key]) for key in numeric], idx)))
    return {
        key: gathered[key].numpy() if key in gathered else value[idx.numpy()]
        for key, value in values.items()
    }
