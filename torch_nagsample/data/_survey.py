"""What a cloud's file says of its points beyond their values: where they lie, and which are void.

`las_header` holds plain values, so that it goes through batches, pickles and HDF5 files.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..ops.geometry import exact_positions
from ..ops.group import aggregate
from ..ops.select import gather_rows
from ._attributes import AnyStore
from ._crs import frame_in
from ._store import Store

HEADER = "las_header"
# The global attribute that says which field `y` is from, how it was remapped, and which bin of its
# histograms counts the labels outside the classes.
LABEL_CODES = "label_codes"
# The global attribute that names the model behind `elevation`.
GROUND_MODEL = "ground_model"
# The attribute with a file's 16-bit colours as they are stored, of which `rgb` has 8 bits.
RAW_COLORS = "rgb_raw"


def frame_of(header: Any) -> Any:
    """A header's scale, fields and CRS, without the file's other records, which may be large."""
    if isinstance(header, list):
        return [frame_of(own) for own in header]
    return {k: v for k, v in header.items() if k != "file"} if isinstance(header, dict) else header


def headers_of(data: Store) -> list[dict[str, Any]]:
    """A header for each item of a batch, or one for all the points. An absent one is empty."""
    header = data._values.get(HEADER)
    listed = header if isinstance(header, list) and header else [header]
    return [own if isinstance(own, dict) else {} for own in listed]


def header_of(data: Store) -> dict[str, Any]:
    return headers_of(data)[0]


def with_header(cloud: AnyStore, **changes: Any) -> AnyStore:
    out = copy.copy(cloud)
    out._put(HEADER, header_of(cloud) | changes, "global")
    return out


def metres_in_a_unit(header: Mapping[str, Any]) -> list[float]:
    """How many metres one unit of `pos` is now, on each axis. Without a stated unit, it is 1."""
    factors = header.get("pos_factors", [1.0] * 3)
    return [metres / factor for metres, factor in zip(frame_in(header).metres, factors)]


def rescaled(cloud: AnyStore, factors: Sequence[float]) -> AnyStore:
    """Multiplies the coordinates by a factor for each axis. The header notes the factors, so that a
    written file gets its own units back."""
    if list(factors) == [1, 1, 1]:
        return cloud
    before = header_of(cloud).get("pos_factors", [1.0] * 3)
    out = with_header(cloud, pos_factors=[old * new for old, new in zip(before, factors)])
    for key in ("pos", "pos_offset"):
        if key in cloud:
            values = torch.as_tensor(cloud[key])
            scaled = values.double() * values.new_tensor(factors, dtype=torch.float64)
            out._values[key] = scaled.float() if key == "pos" and values.itemsize < 8 else scaled
    return out


def check_is_projected(header: Mapping[str, Any]) -> None:
    if obstacle := frame_in(header).obstacle:
        raise ValueError(
            f"its coordinates {obstacle}; reproject it to a CRS in metres or feet, such as UTM"
        )


def in_metres(cloud: AnyStore) -> AnyStore:
    check_is_projected(header_of(cloud))
    return rescaled(cloud, metres_in_a_unit(header_of(cloud)))


def _holds(values: Tensor, row: list[float | None]) -> Tensor:
    """Which rows of `values` equal `row` or hold NaN. None in `row` stands for NaN."""
    rows = values.reshape(len(values), len(row))
    if values.is_floating_point():
        numbers = [math.nan if number is None else number for number in row]
        void = rows.new_tensor(numbers, dtype=torch.float64).to(rows.dtype)
        return (rows == void).all(1) | rows.isnan().any(1)
    limits = torch.iinfo(values.dtype)
    if all(number is not None and limits.min <= number <= limits.max for number in row):
        return (rows == rows.new_tensor(row)).all(1)
    return torch.zeros(len(rows), dtype=torch.bool, device=rows.device)


def no_data_masks(data: Store) -> dict[str, Tensor]:
    """By attribute, the rows that hold their file's no-data value."""
    headers, masks = headers_of(data), {}
    for i, header in enumerate(headers):
        for key, row in header.get("no_data", {}).items():
            values = data._values.get(key)
            is_field = isinstance(values, Tensor) and data.kind(key) == "node"
            if not is_field or data[key].dtype == torch.bool:
                continue
            if math.prod(data[key].shape[1:]) == len(row):
                rows = slice(*data.ptr[i : i + 2].tolist()) if len(headers) > 1 else slice(None)
                if key not in masks:
                    masks[key] = torch.zeros(data.num_nodes, dtype=torch.bool, device=data.device)
                masks[key][rows] = _holds(data[key][rows], row)
    return masks


def unused_integer(values: Any, is_void: Any) -> int:
    """A no-data value for the rows `is_void` of a tensor or an array of integers: -1, or one below
    the smallest value if another row holds -1."""
    return int(values[~is_void].min()) - 1 if (values == -1)[~is_void].any() else -1


def aggregate_valid(
    values: Tensor, groups: Tensor, reduce: str, count: int, is_void: Tensor | None
) -> Tensor:
    """`aggregate` of the rows that `is_void` does not mark as no-data. A group that has only
    no-data gets its last row. Scriptable."""
    if is_void is None:
        return aggregate(values, groups, reduce, count)
    valid = gather_rows([values, groups], (~is_void).nonzero()[:, 0])
    reduced = aggregate(valid[0], valid[1], reduce, count)
    last = aggregate(values, groups, "last", count).to(reduced.dtype)
    has_only_void = aggregate(is_void.long(), groups, "min", count)
    # Rows are gathered, as torch.where takes no uint64 in torch 2.4.
    chosen = torch.arange(count, device=values.device) + count * has_only_void
    return gather_rows([torch.cat([reduced, last])], chosen)[0]


def shifted_by_offset(pos: Tensor, offset: Tensor | None, batch: Tensor | None) -> Tensor:
    """`pos` plus its offset, or its batch item's, in float64. Scriptable."""
    if offset is None:
        return pos.double()
    offset = offset.to(pos.device, torch.float64)
    if offset.dim() == 2 and batch is not None:
        offset = offset.index_select(0, batch)
    return pos.double() + offset


def absolute_positions(data: Store, rows: slice = slice(None)) -> Tensor:
    """`pos + pos_offset` in float64.

    float32 holds a LAS file's coordinates only roughly, and how depends on the offset. So those
    that have not moved are given their exact values again.
    """
    if data.pos is None:
        raise ValueError("there is no pos")
    offset, headers = data._values.get("pos_offset"), headers_of(data)
    offset = None if offset is None else torch.as_tensor(offset, dtype=torch.float64)
    own, batch = data.pos.detach()[rows], None if data.batch is None else data.batch[rows].long()
    is_one_each = len(headers) == (len(data.ptr) - 1 if "ptr" in data else 1)
    has_grids = is_one_each and all("scales" in header for header in headers)
    if own.dtype != torch.float32 or own.shape[1:] != (3,) or not has_grids:
        return shifted_by_offset(own, offset, batch)
    grids = torch.tensor([[h["scales"], h["offsets"]] for h in headers], dtype=torch.float64)
    grids *= grids.new_tensor([[header.get("pos_factors", [1.0] * 3)] for header in headers])
    offset = grids.new_zeros(3) if offset is None else offset
    parts = [part.to(own.device) for part in (offset, *grids.unbind(1))]
    grids = torch.cat(torch.broadcast_tensors(*parts), 1)
    return exact_positions(own, grids, batch if len(grids) > 1 else None)


def in_cells(pos: Tensor, size: list[float]) -> Tensor:
    """`pos / size`, where what lies on a border but for the rounding of float64 lies on it.

    A survey's decimal coordinates lie on borders all the time. Scriptable.
    """
    steps = [2.0 ** min(-16, -22 - math.frexp(length)[1]) for length in size]
    step = torch.tensor(steps, dtype=torch.float64, device=pos.device)
    sizes = torch.tensor(size, dtype=torch.float64, device=pos.device)
    return (pos / (sizes * step)).round_().mul_(step)
