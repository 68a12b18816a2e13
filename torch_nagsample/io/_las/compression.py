"""Calling lazrs safely. It aborts the process when an allocation fails, so we check sizes."""

import multiprocessing
import os
import struct
from collections.abc import Collection
from typing import Any, BinaryIO

import numpy as np
import torch

from ..._optional import require
from .._table import LARGEST_EXPANSION

_UNCHUNKED = 1
_LARGEST_SHARED_CHUNK = 1 << 20
# By point format, how many layers a chunk has, beside one for each extra byte.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}
# The layers that hold a field, by laspy's names for both. All others are in FLAGS or WAVEPACKET.
_LAYER_OF = {name: name.upper() for name in ("classification", "intensity", "scan_angle")}
_LAYER_OF |= {name: name.upper() for name in ("user_data", "point_source_id", "gps_time")}
_LAYER_OF |= {"red": "RGB", "green": "RGB", "blue": "RGB", "nir": "NIR"}

_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


os.register_at_fork(after_in_child=_note_fork)


def backend(may_share: bool = True) -> Any:
    """The parallel decoder or the serial one. A forked process gets the serial one, as it would
    wait for ever for threads that only its parent has."""
    backends = require("laspy", "files").LazBackend
    is_child = _is_forked or multiprocessing.parent_process() is not None
    is_shared = may_share and not is_child and torch.get_num_threads() > 1
    return backends.LazrsParallel if is_shared else backends.Lazrs


def selection(names: Collection[str] | None, standard: Collection[str]) -> Any:
    """From format 6, the layers of fields that are not wanted are skipped."""
    layers = require("laspy", "files").DecompressionSelection
    if names is None:
        return layers.all()
    chosen = layers.XY_RETURNS_CHANNEL | layers.Z
    for name in names:
        others = layers.FLAGS | layers.WAVEPACKET if name in standard else layers.ALL_EXTRA_BYTES
        chosen |= layers[_LAYER_OF[name]] if name in _LAYER_OF else others
    return chosen | layers.RGB if "nir" in names else chosen


def check_is_lossless(records: np.ndarray, layout: Any) -> None:
    """Refuses records that lazrs 0.8 would garble, such as the waveform fields of a scanner with
    several channels."""
    if not layout.has_waveform_packet or not len(records):
        return
    lazrs, plain = require("lazrs", "files"), records.view(np.uint8)
    vlr, back = lazrs.LazVlr.new_for_compression(layout.id, layout.num_extra_bytes), plain.copy()
    lazrs.decompress_points(
        lazrs.compress_points(vlr, plain, False), vlr.record_data(), back, False
    )
    if not np.array_equal(back, plain):
        raise ValueError("lazrs would change its waveform fields; write a .las file")


def _numbers(file: BinaryIO, place: int, form: str) -> tuple[int, ...]:
    file.seek(place)
    return struct.unpack(form, file.read(struct.calcsize(form)))


def _items(laszip: bytes) -> list[tuple[int, int]]:
    return [(kind, size) for kind, size, _ in struct.iter_unpack("<3H", laszip[34:])]


def _chunk_table(file: BinaryIO, header: Any, vlr: Any, size: int) -> list[tuple[int, int]]:
    start = header.offset_to_point_data
    (place,) = _numbers(file, start, "<q")
    if place == -1:  # A writer that could not seek has put it at the end.
        (place,) = _numbers(file, size - 8, "<q")
    if not start + 8 <= place <= size - 8:
        raise ValueError("it is cut short or damaged: its table of chunks is not there")
    (chunks,) = _numbers(file, place + 4, "<I")
    # A chunk starts with a whole record, but the last may be empty.
    if (chunks - 1) * vlr.item_size() > place - start:
        raise ValueError(f"it is too short for the {chunks} chunks that it claims")
    file.seek(start)
    table = require("lazrs", "files").read_chunk_table(file, vlr)
    if sum(length for _, length in table) > place - start:
        raise ValueError("its table of chunks is damaged")
    return table


def check(file: BinaryIO, header: Any, laszip: bytes, size: int) -> bool:
    """Whether its chunks are small and of one size, so that they can be sought and shared."""
    lazrs, layout, count = require("lazrs", "files"), header.point_format, header.point_count
    vlr = lazrs.LazVlr(laszip)
    usual = lazrs.LazVlr.new_for_compression(layout.id, layout.num_extra_bytes).record_data()
    if _items(laszip) != _items(bytes(usual)):
        raise ValueError(f"its compression does not fit its point format {layout.id}")
    if count > LARGEST_EXPANSION * size:
        raise ValueError(f"it is too short for the {count} points that it claims")
    if laszip[0] == _UNCHUNKED and layout.id not in _LAYERS:
        return False
    table, is_even = _chunk_table(file, header, vlr, size), not vlr.uses_variable_size_chunks()
    table = [(points, length) for points, length in table if length > layout.size]
    most = sum(points for points, _ in table)
    least = max(most - vlr.chunk_size() + 1, 0) if is_even else most
    if layout.id in _LAYERS:
        place, least = header.offset_to_point_data + 8, 0
        form = f"<{1 + _LAYERS[layout.id] + layout.num_extra_bytes}I"
        for _, length in table:
            points, *layers = _numbers(file, place + layout.size, form)
            if layout.size + struct.calcsize(form) + sum(layers) != length:
                raise ValueError(f"its chunk at byte {place} is damaged")
            place, least = place + length, least + points
        most = min(most, least)
    if not least <= count <= most:
        raise ValueError(f"its header counts {count} points, which its chunks do not hold")
    return is_even and vlr.chunk_size() <= _LARGEST_SHARED_CHUNK
