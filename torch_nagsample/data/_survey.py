"""What a cloud's file says of its points beyond their values: where they lie, and which are void.

`las_header` holds plain values, so that it goes through batches, pickles and HDF5 files.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ._store import Store

HEADER = "las_header"


def frame_of(header: Any) -> Any:
    """The scale, fields and CRS, without what describes the one file, which may be large."""
    if isinstance(header, list):
        return [frame_of(own) for own in header]
    return {k: v for k, v in header.items() if k != "file"} if isinstance(header, dict) else header


def _headers(data: Store) -> list[dict[str, Any]]:
    """A batch has one for each item."""
    header = data._values.get(HEADER)
    return [h for h in (header if isinstance(header, list) else [header]) if isinstance(h, dict)]


def no_data_values(data: Store) -> dict[str, Tensor]:
    """By attribute, the row that stands for no value."""
    stated = {key: row for h in _headers(data) for key, row in h.get("no_data", {}).items()}
    rows = {}
    for key, row in stated.items():
        values = data._values.get(key)
        if not isinstance(values, Tensor) or math.prod(values.shape[1:]) != len(row):
            continue
        # None stands for NaN, which would make equal headers differ.
        numbers = [math.nan if number is None else number for number in row]
        if values.is_floating_point():
            rows[key] = values.new_tensor(numbers, dtype=torch.float64).to(values.dtype)
        elif values.dtype != torch.bool:
            limits = torch.iinfo(values.dtype)
            if all(limits.min <= number <= limits.max for number in numbers):
                rows[key] = values.new_tensor(numbers)
    return rows


def shifted_by_offset(pos: Tensor, offset: Tensor | None, batch: Tensor | None) -> Tensor:
    """Scriptable."""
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
    offset, headers = data._values.get("pos_offset"), _headers(data)
    offset = None if offset is None else torch.as_tensor(offset, dtype=torch.float64)
    own, batch = data.pos.detach()[rows], None if data.batch is None else data.batch[rows].long()
    pos = shifted_by_offset(own, offset, batch)
    is_one_each = len(headers) == (len(data.ptr) - 1 if "ptr" in data else 1)
    if data.pos.dtype != torch.float32 or pos.shape[1:] != (3,) or not is_one_each:
        return pos
    grids = pos.new_tensor([[header["scales"], header["offsets"]] for header in headers])
    scales, origins = (grids[batch] if len(headers) > 1 else grids).unbind(1)
    exact = (pos - origins).div_(scales).round_().mul_(scales).add_(origins)
    rounding = own.abs() * torch.finfo(torch.float32).eps + 1e-8
    return torch.where((exact - pos).abs_() <= rounding, exact, pos)


def in_cells(pos: Tensor, size: list[float]) -> Tensor:
    """`pos / size`, where what lies on a border but for the rounding of float64 lies on it.

    A survey's decimal coordinates lie on borders all the time. Scriptable.
    """
    steps = [2.0 ** min(-16, -22 - math.frexp(length)[1]) for length in size]
    step = torch.tensor(steps, dtype=torch.float64, device=pos.device)
    sizes = torch.tensor(size, dtype=torch.float64, device=pos.device)
    return (pos / (sizes * step)).round_().mul_(step)
