"""The fields that follow the standard ones in each point, and their descriptors."""

from typing import Any

import numpy as np

from ..._optional import require
from .._columns import misfits
from .records import EXTRA_BYTES, Record, new_record, replaced

_UNDESCRIBED = "ExtraBytes"


def _known() -> Any:
    return require("laspy", "files").vlrs.known


class ExtraField:
    def __init__(self, descriptor: bytes, is_described: bool = True) -> None:
        self.descriptor, self.is_described = descriptor, is_described
        parsed = _known().ExtraBytesStruct.from_buffer_copy(descriptor)
        self.name = parsed.name.decode(errors="backslashreplace")
        self.description = parsed.description
        self.dtype = parsed.dtype()
        # Plain bytes have their count where the others have their options.
        self._is_typed = parsed.data_type != 0
        scale, offset = (parsed.scale, parsed.offset) if self._is_typed else (None, None)
        self._scale = np.squeeze(1.0 if scale is None else np.where(scale == 0, 1.0, scale))
        self._offset = np.squeeze(0.0 if offset is None else offset)
        self._is_scaled = bool((self._scale != 1).any() or (self._offset != 0).any())
        with np.errstate(all="ignore"):
            no_data = parsed.no_data if self._is_typed else None
        self.stored_no_data = no_data
        self.no_data = None if no_data is None else self.decode(no_data)

    @staticmethod
    def new(name: str, dtype: np.dtype, description: bytes = b"", no_data: Any = None) -> Any:
        if name in ("X", "Y", "Z") or len(name.encode()) > 32:
            raise ValueError(
                f"{name!r} cannot name a LAS field, which has up to 32 bytes and is no axis"
            )
        kind = require("laspy", "files").extradims.get_id_for_extra_dim_type(dtype)
        parsed = _known().ExtraBytesStruct(name.encode(), kind, description, no_data=no_data)
        return ExtraField(bytes(parsed)).without_bounds()

    @staticmethod
    def undescribed(size: int) -> "ExtraField":
        return ExtraField(bytes(_known().ExtraBytesStruct(_UNDESCRIBED.encode(), (0, size))), False)

    def without_bounds(self) -> "ExtraField":
        """The same field without its stated minimum and maximum, for values that have changed."""
        parsed = _known().ExtraBytesStruct.from_buffer_copy(self.descriptor)
        if self._is_typed:
            parsed.options &= ~(parsed.MIN_BIT_MASK | parsed.MAX_BIT_MASK)
        return ExtraField(bytes(parsed), self.is_described)

    def decode(self, stored: np.ndarray) -> np.ndarray:
        if not self._is_scaled:
            return stored
        with np.errstate(all="ignore"):
            return stored.astype(np.float64) * self._scale + self._offset

    def encode(self, values: np.ndarray) -> np.ndarray | None:
        """The values as the field stores them, rounded to its scale, or None if they do not fit."""
        if self._is_scaled:
            with np.errstate(all="ignore"):
                values = (values - self._offset) / self._scale
            values = values if self.dtype.base.kind == "f" else np.rint(values)
        return None if len(misfits(values, self.dtype.base)) else values.astype(self.dtype.base)


def extra_fields(records: list[Record], size: int) -> list[ExtraField]:
    """The fields in the `size` extra bytes of a point. Several records may describe them."""
    fields, described = [], _known().ExtraBytesVlr()
    described.parse_record_data(b"".join(r.content for r in records if r.kind == EXTRA_BYTES))
    for descriptor in described.extra_bytes_structs:
        # Writers that drop fields often leave their descriptors.
        if size == 0:
            break
        fields.append(ExtraField(bytes(descriptor)))
        size -= fields[-1].dtype.itemsize
        if size < 0:
            raise ValueError(f"its points are too short for the extra field {fields[-1].name!r}")
    # A descriptor of plain bytes counts to 255.
    return fields + [ExtraField.undescribed(min(left, 255)) for left in range(size, 0, -255)]


def field_in(records: np.ndarray, offset: int, dtype: np.dtype) -> np.ndarray:
    """A view of the field at this offset. Its name would not do, as it may be a standard field's,
    or laspy's alias for one."""
    layout: Any = {"names": ["it"], "formats": [dtype], "offsets": [offset]}
    return records.view(np.dtype(layout | {"itemsize": records.itemsize}))["it"]


def describing(records: list[Record], fields: list[ExtraField]) -> list[Record]:
    """The records, with those of the extra bytes rewritten if the fields have changed."""
    fields = list(fields)
    while fields and not fields[-1].is_described:
        fields.pop()
    old = [record for record in records if record.kind == EXTRA_BYTES]
    content = b"".join(field.descriptor for field in fields)
    if content == b"".join(record.content for record in old):
        return records
    return replaced(records, old, [new_record(EXTRA_BYTES, content)] if content else [])
