"""Reductions of the ranges between pointers, and their reverse."""

import torch
from torch import Tensor

from ...ops.select import segment_owners
from ._groups import aligned, checked, reduce_groups, resized, spread, written
from ._scatter import scatter


def _dimension_of(indptr: Tensor, src: Tensor) -> int:
    if indptr.is_floating_point() or indptr.dtype == torch.bool:
        raise TypeError("indptr must hold integers")
    if not 0 < indptr.dim() <= src.dim():
        raise ValueError(f"indptr must have 1 to {src.dim()} dimensions, but has {indptr.dim()}")
    return indptr.dim() - 1


def _count_segments(indptr: Tensor) -> int:
    return max(indptr.size(-1) - 1, 0)


def _largest(indptr: Tensor) -> int:
    return int(indptr.max()) if indptr.numel() > 0 else 0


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

    >>> from torch_nagsample.compat.torch_scatter import segment_csr
    >>> segment_csr(torch.tensor([1, 2, 7]), torch.tensor([0, 2, 2, 3]))
    tensor([3, 0, 7])
    """
    dim, segments = _dimension_of(indptr, src), _count_segments(indptr)
    values = scatter(src, _owners(indptr, src.size(dim)), dim, None, segments + 2, reduce)
    return written(values.narrow(dim, 1, segments).contiguous(), out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The sum of each segment.

    `src`, `indptr` and `out` are as for `segment_csr`.

    >>> from torch_nagsample.compat.torch_scatter import segment_sum_csr
    >>> segment_sum_csr(torch.tensor([4, 2, 7]), torch.tensor([0, 2, 2, 3]))
    tensor([6, 0, 7])
    """
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The mean of each segment, rounded down for integers.

    `src`, `indptr` and `out` are as for `segment_csr`.

    >>> from torch_nagsample.compat.torch_scatter import segment_mean_csr
    >>> segment_mean_csr(torch.tensor([4, 2, 7]), torch.tensor([0, 2, 2, 3]))
    tensor([3, 0, 7])
    """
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
    """The minimum of each segment, and its position in `src` as from `scatter_min`.

    `src`, `indptr` and `out` are as for `segment_csr`.

    >>> from torch_nagsample.compat.torch_scatter import segment_min_csr
    >>> segment_min_csr(torch.tensor([4, 2, 7]), torch.tensor([0, 2, 2, 3]))
    (tensor([2, 0, 7]), tensor([1, 3, 2]))
    """
    return _segment_extremes(src, indptr, out, "min")


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The maximum of each segment, and its position in `src` as from `scatter_max`.

    `src`, `indptr` and `out` are as for `segment_csr`.

    >>> from torch_nagsample.compat.torch_scatter import segment_max_csr
    >>> segment_max_csr(torch.tensor([4, 2, 7]), torch.tensor([0, 2, 2, 3]))
    (tensor([4, 0, 7]), tensor([0, 3, 2]))
    """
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

    >>> from torch_nagsample.compat.torch_scatter import gather_csr
    >>> gather_csr(torch.tensor([5, 7]), torch.tensor([0, 2, 3]))
    tensor([5, 5, 7])
    """
    dim, segments = _dimension_of(indptr, src), _count_segments(indptr)
    if src.size(dim) != segments:
        raise ValueError(f"indptr has {segments} segments, but src has {src.size(dim)}")
    length = _largest(indptr) if out is None else out.size(dim)
    owners = _owners(indptr, length)
    zeros = src.new_zeros(resized(list(src.shape), dim, 1))
    values = spread(torch.cat([zeros, src, zeros], dim), owners, dim, length)
    if out is None:
        return values
    is_inside = aligned((owners > 0) & (owners <= segments), src.dim(), dim)
    return out.copy_(torch.where(is_inside, values, checked(out, values)))
