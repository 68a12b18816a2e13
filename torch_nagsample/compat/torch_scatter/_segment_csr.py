"""Reductions of the ranges between pointers, and their reverse."""

import torch
from torch import Tensor

from ...ops.select import segment_owners
from ._groups import aligned, checked, reduce_groups, spread, written
from ._scatter import scatter


def _dimension_of(indptr: Tensor, src: Tensor) -> int:
    if indptr.is_floating_point() or indptr.dtype == torch.bool:
        raise TypeError("indptr must hold integers")
    if not 0 < indptr.dim() <= src.dim():
        raise ValueError(f"indptr must have 1 to {src.dim()} dimensions, but has {indptr.dim()}")
    return indptr.dim() - 1


def _count_segments(indptr: Tensor) -> int:
    return max(indptr.size(-1) - 1, 0)


def _owners(indptr: Tensor, length: int) -> Tensor:
    """Each element's segment, counted from 1. The pointers need not reach either end, so what lies
    before them and what lies after them are two more segments."""
    lines = list(indptr.shape[:-1])
    starts = indptr.new_zeros(lines + [1], dtype=torch.long)
    bounds = torch.cat([starts, indptr, starts + length], -1)
    if bool((bounds.diff() < 0).any()):
        raise ValueError(f"indptr must not fall, and must stay within [0, {length}]")
    if starts.numel() == 1:
        return segment_owners(bounds.flatten(), length, True).view(lines + [length])
    offsets = torch.arange(starts.numel(), device=indptr.device).view_as(starts) * length
    # The first 0 serves where there are no lines.
    joined = torch.cat([starts.new_zeros(1), (bounds + offsets).flatten()])
    owners = segment_owners(joined, starts.numel() * length, True) - 1
    return owners.view(lines + [length]) % bounds.size(-1)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces the ranges of `src` that lie between consecutive pointers.

    Args:
        src: The values. They are reduced along the last dimension of `indptr`.
        indptr: `[..., segments + 1]` of ascending integers. Its other dimensions are broadcast.
        out: A tensor that is overwritten with the result.
        reduce: As for `scatter`.

    Returns:
        A tensor like `src`, but with an entry for each segment. An empty segment gets 0.

    >>> segment_csr(torch.tensor([1, 2, 7]), torch.tensor([0, 2, 2, 3]))
    tensor([3, 0, 7])
    """
    dim, segments = _dimension_of(indptr, src), _count_segments(indptr)
    values = scatter(src, _owners(indptr, src.size(dim)), dim, None, segments + 2, reduce)
    return written(values.narrow(dim, 1, segments).contiguous(), out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The sum of each segment. `segment_csr` has the arguments."""
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The mean of each segment, rounded down for integers. `segment_csr` has the arguments."""
    return segment_csr(src, indptr, out, "mean")


def _segment_extremes(
    src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str
) -> tuple[Tensor, Tensor]:
    dim, segments = _dimension_of(indptr, src), _count_segments(indptr)
    results = reduce_groups(src, _owners(indptr, src.size(dim)), dim, segments + 2, reduce, True)
    values, positions = [result.narrow(dim, 1, segments).contiguous() for result in results]
    return written(values, out), positions


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The minimum of each segment, and its position in `src` as from `scatter_min`."""
    return _segment_extremes(src, indptr, out, "min")


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The maximum of each segment, and its position in `src` as from `scatter_max`."""
    return _segment_extremes(src, indptr, out, "max")


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Gives each element the value of its segment.

    Args:
        src: The segments' values, along the last dimension of `indptr`.
        indptr: As for `segment_csr`.
        out: A tensor that receives the result.

    Returns:
        A tensor like `src`, but as long as `out` or as the largest pointer. An element that is in
        no segment gets 0, or keeps its value in `out`.

    >>> gather_csr(torch.tensor([5, 7]), torch.tensor([0, 2, 3]))
    tensor([5, 5, 7])
    """
    dim, segments = _dimension_of(indptr, src), _count_segments(indptr)
    if src.size(dim) != segments:
        raise ValueError(f"indptr has {segments} segments, but src has {src.size(dim)}")
    if out is None:
        length = int(indptr.max()) if indptr.numel() > 0 else 0
    else:
        length = out.size(dim)
    owners = _owners(indptr, length)
    padded = torch.constant_pad_nd(src, [0, 0] * (src.dim() - 1 - dim) + [1, 1])
    values = spread(padded, owners, dim, length)
    if out is None:
        return values
    is_inside = aligned((owners > 0) & (owners <= segments), src.dim(), dim)
    return out.copy_(torch.where(is_inside, values, checked(out, values)))
