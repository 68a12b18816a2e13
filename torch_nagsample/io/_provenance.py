"""Which points of which files a NAG was made of, so that predictions can go back to them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._table import Table

# The global attribute of level 0 in which the command notes its sources and options.
PROVENANCE = "survey"

_AXIS_WEIGHTS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


@dataclass
class Fingerprint:
    """A hash of a file's coordinates and their order, by which the file is known when it has been
    renamed, compressed or labelled. The fingerprints of its parts add up to its own."""

    next_id: int = 0
    value: int = 0

    def add(self, pos: np.ndarray) -> None:
        mixed = np.ascontiguousarray(pos).view(np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(29))) @ _AXIS_WEIGHTS
        ids = np.arange(self.next_id, self.next_id + len(pos), dtype=np.uint64)
        self.value = (self.value + int(mixed @ (2 * ids + 1))) % 2**64
        self.next_id += len(pos)

    def extend(self, later: "Fingerprint") -> None:
        self.next_id, self.value = later.next_id, (self.value + later.value) % 2**64

    @property
    def text(self) -> str:
        return f"{self.next_id}-{self.value:016x}"

    def entry(self, name: str, first_id: int) -> dict[str, Any]:
        """The provenance of a whole file, whose point i has the id `first_id + i` in a NAG."""
        return {"name": name, "count": self.next_id, "fingerprint": self.text, "first_id": first_id}

    def of(self, table: Table, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yields the chunks, and adds each to the fingerprint."""
        for records in chunks:
            self.add(table.as_declared(table.positions(records)))
            yield records
