"""What programs import from `torch_scatter.utils`."""

from torch import Tensor

from ._groups import aligned


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expands the index `src` to the shape of `other`, as `scatter` does along `dim`."""
    return aligned(src, other.dim(), dim).expand(other.shape)
