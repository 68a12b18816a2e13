"""The records before and after the points, kept as their bytes: laspy alters those it knows."""

import io
from typing import NamedTuple

from ..._optional import require

HEAD_BYTES = {False: 54, True: 60}
EXTRA_BYTES = "LASF_Spec", 4
WAVEFORMS = "LASF_Spec", 65535
LASZIP = "laszip encoded", 22204
RECIPE = "torch_nagsample", 1
# These say where points lie in one file, and so are untrue of any other.
INDEXES = {"copc": "COPC", "entwine": "COPC", "LAStools": "LAStools"}


class Record(NamedTuple):
    user_id: str
    record_id: int
    is_extended: bool
    raw: bytes  # The record's header and content.

    @property
    def kind(self) -> tuple[str, int]:
        return self.user_id, self.record_id

    @property
    def content(self) -> bytes:
        return self.raw[HEAD_BYTES[self.is_extended] :]

    @property
    def is_crs(self) -> bool:
        return self.user_id in ("LASF_Projection", "liblas")

    @property
    def is_index(self) -> bool:
        return self.user_id in INDEXES and (self.user_id != "LAStools" or self.record_id == 30)

    def to_plain(self) -> list:
        return [*self[:3], self.raw.hex()]

    @staticmethod
    def from_plain(plain: list) -> "Record":
        return Record(plain[0], plain[1], plain[2], bytes.fromhex(plain[3]))


def new_record(kind: tuple[str, int], content: bytes) -> Record:
    laspy, raw = require("laspy", "files"), io.BytesIO()
    laspy.vlrs.vlrlist.VLRList([laspy.VLR(*kind, record_data=content)]).write_to(raw)
    return Record(*kind, False, raw.getvalue())


def split_records(content: bytes, count: int, is_extended: bool) -> list[Record]:
    """Splits bytes into at most `count` records. One that is cut short is left out."""
    # A record that is cut short takes the added byte.
    stream = io.BytesIO(content + b"\0")
    records: list[Record] = []
    read = require("laspy", "files").vlrs.vlrlist.VLRList.read_from
    while len(records) < count:
        start = stream.tell()
        (record,) = read(stream, 1, is_extended)
        if stream.tell() > len(content):
            break
        raw = content[start : stream.tell()]
        records.append(Record(record.user_id, record.record_id, is_extended, raw))
    return records


def replaced(records: list[Record], old: list[Record], new: list[Record]) -> list[Record]:
    """Replaces the records `old` with `new`, which go where the first old one was."""
    place = records.index(old[0]) if old else len(records)
    return records[:place] + new + [record for record in records[place:] if record not in old]
