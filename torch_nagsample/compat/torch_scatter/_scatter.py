"""Reductions by an index in any order."""

import torch
from torch import Tensor

from ._groups import checked, count_members, groups_of, reduce_groups
from .utils import broadcast


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the elements of `src` that have the same index along one dimension.

    Args:
        src: The values, of any shape.
        index: Integers, each element's group. A 1-D index lies along `dim`. Any other is broadcast
            to `src`, with dimensions added at its end.
        dim: The dimension to reduce.
        out: A tensor whose values take part in the reduction, and which receives the result.
        dim_size: The count of groups, if there is no `out`. By default it is `index.max() + 1`.
        reduce: `"sum"` or `"add"`, `"mul"`, `"mean"`, `"min"` or `"max"`.

    Returns:
        A tensor of the type and shape of `src`, but with an entry for each group along `dim`. An
        empty group gets 0, or 1 for `"mul"`.

    >>> from torch_nagsample.compat.torch_scatter import scatter
    >>> scatter(torch.tensor([1, 2, 7]), torch.tensor([0, 0, 2]))
    tensor([3, 0, 7])
    """
    if reduce in ("sum", "add"):
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce not in ("min", "max"):
        raise ValueError(
            f"reduce must be one of 'sum', 'add', 'mul', 'mean', 'min', 'max', not '{reduce}'"
        )
    if out is None:
        return reduce_groups(src, index, dim, dim_size, reduce)[0]
    return _scatter_extremes(src, index, dim, out, dim_size, reduce)[0]


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The sum of each group, added to `out` if that is given.

    `src`, `index`, `dim`, `out` and `dim_size` are as for `scatter`.

    >>> from torch_nagsample.compat.torch_scatter import scatter_sum
    >>> scatter_sum(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    tensor([6, 0, 7])
    """
    sums = reduce_groups(src, index, dim, groups_of(out, dim, dim_size), "sum")[0]
    return sums if out is None else checked(out, sums).add_(sums)


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The product of each group, times `out` if that is given.

    `src`, `index`, `dim`, `out` and `dim_size` are as for `scatter`.

    >>> from torch_nagsample.compat.torch_scatter import scatter_mul
    >>> scatter_mul(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    tensor([8, 1, 7])
    """
    firsts = reduce_groups(src.detach(), index, dim, groups_of(out, dim, dim_size), "first")[0]
    products = firsts.fill_(1).scatter_reduce(dim, broadcast(index.long(), src, dim), src, "prod")
    return products if out is None else checked(out, products).mul_(products)


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The mean of each group, rounded down for integers.

    `src`, `index`, `dim`, `out` and `dim_size` are as for `scatter`. A value in `out` is added to
    its group's sum, but does not count as a member.

    >>> from torch_nagsample.compat.torch_scatter import scatter_mean
    >>> scatter_mean(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    tensor([3, 0, 7])
    """
    if out is None:
        return reduce_groups(src, index, dim, dim_size, "mean")[0]
    sums = scatter_sum(src, index, dim, out)
    counts = count_members(src, index, dim, out.size(dim)).clamp_min(1)
    if out.is_floating_point():
        return sums.div_(counts.double())
    return sums.div_(counts, rounding_mode="floor")


def _scatter_extremes(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str
) -> tuple[Tensor, Tensor]:
    values, positions = reduce_groups(src, index, dim, groups_of(out, dim, dim_size), reduce, True)
    if out is None:
        return values, positions
    before, nowhere = checked(out, values), src.size(dim)
    is_beyond = values < before if reduce == "min" else values > before
    wins = (is_beyond | values.isnan()) & (positions < nowhere)
    return out.copy_(torch.where(wins, values, before)), positions.masked_fill(~wins, nowhere)


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The minimum of each group, and its position along `dim`.

    `src`, `index`, `dim`, `out` and `dim_size` are as for `scatter`.

    A tie goes to the first member, as does the gradient. The position is `src.size(dim)` for an
    empty group, and where `out` keeps its value.

    >>> from torch_nagsample.compat.torch_scatter import scatter_min
    >>> scatter_min(torch.tensor([4, 2, 2, 7]), torch.tensor([0, 0, 0, 2]))
    (tensor([2, 0, 7]), tensor([1, 4, 3]))
    """
    return _scatter_extremes(src, index, dim, out, dim_size, "min")


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The maximum of each group, and its position along `dim`.

    `src`, `index`, `dim`, `out` and `dim_size` are as for `scatter_min`.

    >>> from torch_nagsample.compat.torch_scatter import scatter_max
    >>> scatter_max(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    (tensor([4, 0, 7]), tensor([0, 3, 2]))
    """
    return _scatter_extremes(src, index, dim, out, dim_size, "max")
