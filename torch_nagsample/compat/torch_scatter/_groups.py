"""Groups along any dimension, with a broadcast index, as the rows that our operators take.

The dimension of the groups is moved to the front, and behind it the others along which the index
varies. Together they become the rows, and each line along the first gets groups of its own.
"""

import torch
from torch import Tensor

from ...ops.group import aggregate, first_holders
from ...ops.select import gather_rows


def aligned(index: Tensor, dimensions: int, dim: int) -> Tensor:
    """Adds dimensions of size 1. A 1-D index lies along `dim`, and any other gets them last."""
    if not -dimensions <= dim < dimensions:
        raise IndexError(f"dim is {dim}, but src has {dimensions} dimensions")
    if index.dim() > dimensions:
        raise ValueError(f"index has {index.dim()} dimensions, but src has only {dimensions}")
    shape = [1] * (dim % dimensions if index.dim() == 1 else 0) + list(index.shape)
    return index.view(shape + [1] * (dimensions - len(shape)))


def _compact(index: Tensor, shape: list[int], dim: int) -> Tensor:
    """Aligns the index with `shape`, at full length along `dim` and with no other repeats."""
    lined = aligned(index, len(shape), dim)
    for axis, size in enumerate(shape):
        if lined.size(axis) != 1 and lined.size(axis) != size:
            raise ValueError(
                f"index has the shape {list(index.shape)}, which does not broadcast to {shape} "
                f"along dimension {dim}"
            )
        if lined.size(axis) > 1 and lined.stride(axis) == 0:
            lined = lined.narrow(axis, 0, 1)
    return lined.expand(resized(list(lined.shape), dim, shape[dim]))


def resized(shape: list[int], dim: int, size: int) -> list[int]:
    changed = shape.copy()
    changed[dim] = size
    return changed


def _leading(index: Tensor, dim: int) -> list[int]:
    """The dimensions that become the rows."""
    axes = [dim % index.dim()]
    for axis in range(index.dim()):
        if axis != axes[0] and index.size(axis) != 1:
            axes.append(axis)
    return axes


def _to_rows(values: Tensor, axes: list[int]) -> Tensor:
    return values.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1)


def _from_rows(rows: Tensor, axes: list[int], shape: list[int]) -> Tensor:
    values = rows.view([shape[axis] for axis in axes] + list(rows.shape[1:]))
    return values.movedim(list(range(len(axes))), axes).contiguous()


def _count_lines(index: Tensor, axes: list[int]) -> int:
    lines = 1
    for axis in axes[1:]:
        lines *= index.size(axis)
    return lines


def _count_groups(index: Tensor, given: int | None) -> int:
    """Also checks the index, since the operators would name its renumbered values."""
    if index.is_floating_point() or index.dtype == torch.bool:
        raise TypeError("index must hold integers")
    if index.numel() == 0:
        return 0 if given is None else given
    low, high = int(index.min()), int(index.max())
    groups = high + 1 if given is None else given
    if low < 0 or high >= groups:
        raise IndexError(f"index holds {low if low < 0 else high}, which is outside [0, {groups})")
    return groups


def _row_index(index: Tensor, axes: list[int], groups: int | None) -> tuple[Tensor, int | None]:
    """Each row's group, and the count of groups in a line if that is known."""
    rows = _to_rows(index, axes).flatten()
    if len(axes) == 1:
        return rows, groups
    count, lines = _count_groups(index, groups), _count_lines(index, axes)
    line = torch.arange(lines, device=index.device)
    return line.add(rows.view(index.size(axes[0]), lines), alpha=lines).flatten(), count


def _reduce_rows(
    src: Tensor, index: Tensor, groups: int | None, reduce: str, locate: bool
) -> list[Tensor]:
    if src.is_complex() and reduce == "sum":
        parts = aggregate(torch.view_as_real(src.resolve_conj()), index, reduce, groups)
        return [torch.view_as_complex(parts)]
    values = aggregate(src, index, reduce, groups)
    if locate:
        return [values, first_holders(src.detach(), index, values.detach())]
    return [values if src.is_floating_point() else values.to(src.dtype)]


def reduce_groups(
    src: Tensor, index: Tensor, dim: int, groups: int | None, reduce: str, locate: bool = False
) -> list[Tensor]:
    """`aggregate` along `dim`. With `locate`, the positions of the extremes follow the values."""
    if (
        index.dim() == 1
        and src.dim() > 0
        and dim in (0, -src.dim())
        and index.size(0) == src.size(0)
    ):
        return _reduce_rows(src, index, groups, reduce, locate)
    index = _compact(index, list(src.shape), dim)
    axes = _leading(index, dim)
    rows, groups = _row_index(index, axes, groups)
    lines = _count_lines(index, axes)
    total = None if groups is None else groups * lines
    results = _reduce_rows(_to_rows(src, axes), rows, total, reduce, locate)
    if locate and lines > 1:
        results[1] = results[1] // lines
    shape = resized(list(src.shape), dim, results[0].size(0) if groups is None else groups)
    return [_from_rows(result, axes, shape) for result in results]


def count_members(src: Tensor, index: Tensor, dim: int, groups: int) -> Tensor:
    """The size of each group, as int64 that broadcasts against the groups' results."""
    index = _compact(index, list(src.shape), dim)
    return reduce_groups(torch.ones_like(index, dtype=torch.long), index, dim, groups, "sum")[0]


def spread(values: Tensor, index: Tensor, dim: int, members: int) -> Tensor:
    """Gives each of the `members` along `dim` the value of its group."""
    shape = resized(list(values.shape), dim, members)
    index = _compact(index, shape, dim)
    axes = _leading(index, dim)
    rows = _row_index(index, axes, values.size(dim))[0]
    return _from_rows(gather_rows([_to_rows(values, axes)], rows)[0], axes, shape)


def groups_of(out: Tensor | None, dim: int, dim_size: int | None) -> int | None:
    return dim_size if out is None else out.size(dim)


def checked(out: Tensor, result: Tensor) -> Tensor:
    """Returns `out` if it is like `result`. An operation in place would broadcast and convert."""
    if out.dtype != result.dtype:
        raise TypeError("out must have the type of src")
    if out.shape != result.shape:
        raise ValueError(
            f"out has the shape {list(out.shape)}, but the result has {list(result.shape)}"
        )
    return out


def written(result: Tensor, out: Tensor | None) -> Tensor:
    """Returns `result`, in `out` if that is given."""
    return result if out is None else checked(out, result).copy_(result)
