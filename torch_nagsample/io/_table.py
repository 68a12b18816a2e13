"""A point-cloud file as rows of records, which are read in chunks."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..data._survey import HEADER

# By a field's name: its attribute, and its column there if the attribute joins several fields.
Origins = Mapping[str, tuple[str, int | None]]

# No compressor shrinks data much more than a thousand times.
LARGEST_EXPANSION = 2000


class NewValues(NamedTuple):
    """The values to write into one field. A new field gets them all, and there the values of the
    points that are not set are its no-data value."""

    values: np.ndarray
    is_set: np.ndarray | None = None
    # From the old values and the new, the points that change. By default all that are set.
    differs: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def chosen(self, rows: slice, old: np.ndarray) -> Any:
        """Which of these rows change, as an index."""
        is_set = None if self.is_set is None else self.is_set[rows]
        if self.differs is None:
            return slice(None) if is_set is None else is_set
        differs = self.differs(old, self.values[rows])
        return differs if is_set is None else differs & is_set


class Table:
    path: Path
    count: int
    dtype: np.dtype  # A record's type.
    names: list[str]  # The fields other than the coordinates.
    tolerance: np.ndarray | float = 0.0  # How far a coordinate may move and still be the file's.
    can_seek = True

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
        """The coordinates `[N, 3]`, in the file's own type."""
        raise NotImplementedError

    def scaled(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(np.float64)

    def positions(self, records: np.ndarray) -> np.ndarray:
        return self.scaled(self.stored_positions(records))

    def as_declared(self, positions: np.ndarray) -> np.ndarray:
        """Rounds positions to the type that the file declares. Fingerprints are of those."""
        return positions

    def column(self, records: np.ndarray, name: str) -> np.ndarray:
        raise NotImplementedError

    def no_data_value(self, name: str) -> np.ndarray | None:
        """The no-data value that the file states for this field."""
        return None

    def header(self) -> dict[str, Any]:
        """Its `las_header`, but for what depends on the points."""
        return self.describe({}, {}, 16).get(HEADER, {})

    def describe(
        self, origins: Origins, arrays: Mapping[str, np.ndarray], color_bits: int
    ) -> dict[str, Any]:
        """The global attributes of the cloud that has these arrays."""
        return {}

    def decoder(self) -> "Table":
        """A copy that is small to send. It decodes records, but reads none."""
        raise NotImplementedError

    def copy_with_field(self, file: BinaryIO, suffix: str, name: str, new: NewValues) -> None:
        """Writes a copy with one field changed or added. The copy does not inherit the recipe."""
        raise NotImplementedError
