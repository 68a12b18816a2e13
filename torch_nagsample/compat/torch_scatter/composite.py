"""Functions that are made of several reductions."""

import math

import torch
from torch import Tensor

from ._groups import checked, count_members, groups_of, reduce_groups, spread, written


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group.

    `src`, `index`, `dim`, `out` and `dim_size` are as for `scatter`.

    It is the root of the summed squared deviations over `max(n - 1, 1) + 1e-6`, with `n` in place
    of `n - 1` if not `unbiased`. A value in `out` is added to that sum.

    >>> from torch_nagsample.compat.torch_scatter import scatter_std
    >>> scatter_std(torch.tensor([1.0, 3, 5, 7]), torch.tensor([0, 0, 0, 1]))
    tensor([2.0000, 0.0000])
    """
    wide = src.to(torch.promote_types(src.dtype, torch.float32))
    means = reduce_groups(wide, index, dim, groups_of(out, dim, dim_size), "mean")[0]
    deviations, groups = wide - spread(means, index, dim, src.size(dim)), means.size(dim)
    squares = reduce_groups(deviations * deviations, index, dim, groups, "sum")[0]
    if out is not None:
        squares = squares + out
    counts = (count_members(src, index, dim, groups) - int(unbiased)).clamp_min(1)
    variances = squares / (counts.to(wide.dtype) + 1e-6)
    # The root has no finite slope at 0, which would make such a group's gradient NaN.
    is_flat = variances == 0
    roots = variances.masked_fill(is_flat, 1).sqrt().masked_fill(is_flat, 0)
    return written(roots.to(src.dtype) if src.is_floating_point() else roots, out)


def _below_peaks(src: Tensor, index: Tensor, dim: int, groups: int | None) -> tuple[Tensor, Tensor]:
    """Subtracts each group's maximum, so that no exponential overflows. Also gives the maxima, with
    0 for those that are not finite. No result depends on them, so they need no gradient."""
    if not src.is_floating_point():
        raise ValueError("src must hold floats")
    peaks = reduce_groups(src.detach(), index, dim, groups, "max")[0].nan_to_num(0.0, 0.0, 0.0)
    return src - spread(peaks, index, dim, src.size(dim)), peaks


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax within each group, in the shape of `src`.

    `index`, `dim` and `dim_size` are as for `scatter`.

    >>> from torch_nagsample.compat.torch_scatter import scatter_softmax
    >>> scatter_softmax(torch.tensor([3.0, 3, 7]), torch.tensor([0, 0, 1]))
    tensor([0.5000, 0.5000, 1.0000])
    """
    shifted, peaks = _below_peaks(src, index, dim, dim_size)
    powers = shifted.exp_()
    sums = reduce_groups(powers, index, dim, peaks.size(dim), "sum")[0]
    return powers / spread(sums, index, dim, src.size(dim))


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`, which has `src`, `index`, `dim` and `dim_size`.

    `eps` is added to each group's sum of exponentials.

    >>> from torch_nagsample.compat.torch_scatter import scatter_log_softmax
    >>> scatter_log_softmax(torch.tensor([3.0, 3]), torch.tensor([0, 0]))
    tensor([-0.6931, -0.6931])
    """
    shifted, peaks = _below_peaks(src, index, dim, dim_size)
    sums = reduce_groups(shifted.exp(), index, dim, peaks.size(dim), "sum")[0]
    return shifted - spread((sums + eps).log(), index, dim, src.size(dim))


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """The logarithm of each group's sum of exponentials.

    `src`, `index`, `dim`, `out` and `dim_size` are as for `scatter`.

    `eps` is added to that sum. A group that is empty or all -inf gets 0, or keeps its value in
    `out`.

    >>> from torch_nagsample.compat.torch_scatter import scatter_logsumexp
    >>> scatter_logsumexp(torch.tensor([0.0, 0, 7]), torch.tensor([0, 0, 1]))
    tensor([0.6931, 7.0000])
    """
    shifted, peaks = _below_peaks(src, index, dim, groups_of(out, dim, dim_size))
    sums = reduce_groups(shifted.exp_(), index, dim, peaks.size(dim), "sum")[0]
    is_empty = sums == 0
    logs = (sums + eps).masked_fill(is_empty, 1).log_() + peaks
    if out is None:
        return logs
    before = checked(out, logs).clone()
    return out.copy_(torch.logaddexp(before, logs.masked_fill(is_empty, -math.inf)))
