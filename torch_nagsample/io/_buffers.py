"""Columns that change their type in place, so that reading needs no second copy."""

import math
from collections.abc import Callable, Iterator

import numpy as np

_BLOCK_ROWS = 1 << 14


def blocks(rows: int) -> Iterator[slice]:
    return (slice(row, row + _BLOCK_ROWS) for row in range(0, rows, _BLOCK_ROWS))


class Buffer:
    def __init__(self, rows: int, model: np.ndarray) -> None:
        self._shape, self._dtype = (rows, *model.shape[1:]), model.dtype.newbyteorder("=")
        self._bytes = np.empty(self._size(self._dtype), np.uint8)

    def _size(self, dtype: np.dtype) -> int:
        return math.prod(self._shape) * dtype.itemsize

    def _viewed(self, dtype: np.dtype) -> np.ndarray:
        return self._bytes[: self._size(dtype)].view(dtype).reshape(self._shape)

    @property
    def array(self) -> np.ndarray:
        """A view, which must be let go before `convert`."""
        return self._viewed(self._dtype)

    def convert(self, kind: type, function: Callable[[np.ndarray], np.ndarray]) -> None:
        dtype, order = np.dtype(kind), list(blocks(self._shape[0]))
        if dtype.itemsize > self._dtype.itemsize:
            self._bytes.resize(self._size(dtype), refcheck=False)
            order.reverse()
        for rows in order:
            self._viewed(dtype)[rows] = function(self.array[rows].copy())
        self._bytes.resize(self._size(dtype), refcheck=False)
        self._dtype = dtype
