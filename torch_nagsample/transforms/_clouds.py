"""What the preprocessing steps share. Their sums have a fixed order, unlike PyTorch's."""

import torch
from torch import Tensor

from ..data._attributes import present_keys, tensor_of
from ..data.data import Data
from ..ops.group import aggregate


def needed(data: Data, key: str) -> Tensor:
    present_keys(data, [key], strict=True)
    return tensor_of(data, key)


def positions(data: Data) -> Tensor:
    """Finite, with three columns of float32 or float64."""
    pos = needed(data, "pos").detach()
    if pos.dim() != 2 or pos.shape[1] != 3:
        raise ValueError(f"pos must have the shape [points, 3], not {list(pos.shape)}")
    pos = (
        pos
        if pos.dtype == torch.float64
        else pos.float()
        if pos.is_floating_point()
        else pos.double()
    )
    if not pos.sum().isfinite() and len(rows := (~pos.isfinite()).nonzero()):
        raise ValueError(f"pos must be finite, but row {int(rows[0, 0])} is not")
    return pos


def mean_of_all(values: Tensor) -> Tensor:
    """One row."""
    return aggregate(values, values.new_zeros(len(values), dtype=torch.long), "mean", 1)


def dots(a: Tensor, b: Tensor) -> Tensor:
    """Of rows."""
    first, *others = (a * b).unbind(1)
    return sum(others, first)


def lengths(vectors: Tensor) -> Tensor:
    return dots(vectors, vectors).sqrt()
