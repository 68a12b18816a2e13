"""The best semantic segmentation that a level's segments allow."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.group import aggregate
from ._hierarchy import summed_labels


class Oracle(NamedTuple):
    """Accuracy and mean IoU in percent. The mean is over the classes that are present."""

    accuracy: float
    miou: float


def oracle_of(y: Tensor | None, ancestors: Tensor, count: int, num_classes: int | None) -> Oracle:
    if y is None or y.is_floating_point():
        raise ValueError("the oracle needs integer labels or histograms as the lowest level's y")
    counts = summed_labels(y, ancestors, count)[:, :num_classes]
    if not counts.any():
        raise ValueError("no point has a label among the classes")
    confusion = aggregate(counts, counts.argmax(1), "sum", counts.shape[1]).to("cpu", torch.float64)
    right, actual = confusion.diagonal(), confusion.sum(0)
    ious = (right / (actual + confusion.sum(1) - right))[actual > 0]
    return Oracle(100 * float(right.sum() / actual.sum()), 100 * float(ious.mean()))
