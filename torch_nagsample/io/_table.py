"""A point-cloud file as rows of records, which are read in chunks."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

# By a field's name: its attribute, and its column there if the attribute joins several fields.
Origins = Mapping[str, tuple[str, int | None]]

# No compressor shrinks data much more than a thousand times.
LARGEST_EXPANSION = 2000


class Table:
    path: Path
    count: int
    dtype: np.dtype  # Of a record.
    names: list[str]  # Of the fields beside the coordinates.
    tolerance: np.ndarray | float = 0.0  # How far a coordinate may move and still be the file's.
    can_seek = True
    has_crs = False

    def chunks(
        self,
        step: int,
        names: Collection[str] | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[np.ndarray]:
        """Records, `step` at a time. Only the coordinates and the fields in `names` are valid."""
        raise NotImplementedError

    def stored_positions(self, records: np.ndarray) -> np.ndarray:
        """[N, 3], in the file's own type."""
        raise NotImplementedError

    def scaled(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(np.float64)

    def positions(self, records: np.ndarray) -> np.ndarray:
        return self.scaled(self.stored_positions(records))

    def column(self, records: np.ndarray, name: str) -> np.ndarray:
        raise NotImplementedError

    def describe(
        self, origins: Origins, arrays: Mapping[str, np.ndarray], color_bits: int
    ) -> dict[str, Any]:
        """The global attributes of the cloud that has these arrays."""
        return {}

    def decoder(self) -> "Table":
        """A copy that is small to send. It decodes records, but reads none."""
        raise NotImplementedError

    def crs(self) -> Any:
        """A `pyproj.CRS`, or None."""
        return None

    def recipe(self) -> str | None:
        """What the command noted of how it made the file."""
        raise NotImplementedError

    def copy_with_field(
        self, file: BinaryIO, suffix: str, name: str, values: np.ndarray, is_set: np.ndarray | None
    ) -> None:
        raise NotImplementedError
