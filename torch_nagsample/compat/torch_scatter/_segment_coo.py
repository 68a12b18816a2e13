"""Reductions along the last dimension of an index, and their reverse."""

from torch import Tensor

from ._groups import spread, written
from ._scatter import scatter, scatter_max, scatter_mean, scatter_min, scatter_sum


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last dimension of `index`, which need not be sorted.

    `src`, `out`, `dim_size` and `reduce` are as for `scatter`.

    >>> from torch_nagsample.compat.torch_scatter import segment_coo
    >>> segment_coo(torch.tensor([[1, 2], [3, 4], [5, 6]]), torch.tensor([0, 0, 1])).tolist()
    [[4, 6], [5, 6]]
    """
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`scatter_sum` of `src` along the last dimension of `index`, with its `out` and `dim_size`.

    >>> from torch_nagsample.compat.torch_scatter import segment_sum_coo
    >>> segment_sum_coo(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    tensor([6, 0, 7])
    """
    return scatter_sum(src, index, index.dim() - 1, out, dim_size)


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`scatter_mean` of `src` along the last dimension of `index`, with its `out` and `dim_size`.

    >>> from torch_nagsample.compat.torch_scatter import segment_mean_coo
    >>> segment_mean_coo(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    tensor([3, 0, 7])
    """
    return scatter_mean(src, index, index.dim() - 1, out, dim_size)


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`scatter_min` of `src` along the last dimension of `index`, with its `out` and `dim_size`.

    >>> from torch_nagsample.compat.torch_scatter import segment_min_coo
    >>> segment_min_coo(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    (tensor([2, 0, 7]), tensor([1, 3, 2]))
    """
    return scatter_min(src, index, index.dim() - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`scatter_max` of `src` along the last dimension of `index`, with its `out` and `dim_size`.

    >>> from torch_nagsample.compat.torch_scatter import segment_max_coo
    >>> segment_max_coo(torch.tensor([4, 2, 7]), torch.tensor([0, 0, 2]))
    (tensor([4, 0, 7]), tensor([0, 3, 2]))
    """
    return scatter_max(src, index, index.dim() - 1, out, dim_size)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Gives each element the value of its group.

    Args:
        src: The groups' values, along the last dimension of `index`.
        index: Integers, each element's group.
        out: A tensor that receives the result.

    Returns:
        A tensor like `src`, but with the length of `index` along that dimension.

    >>> from torch_nagsample.compat.torch_scatter import gather_coo
    >>> gather_coo(torch.tensor([5, 7]), torch.tensor([0, 0, 1]))
    tensor([5, 5, 7])
    """
    if not 0 < index.dim() <= src.dim():
        raise ValueError(f"index must have 1 to {src.dim()} dimensions, but has {index.dim()}")
    return written(spread(src, index, index.dim() - 1, index.size(-1)), out)
