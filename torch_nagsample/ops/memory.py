"""`torch.zeros`, `Tensor.to` and `torch.cat`, with large CPU results in pooled memory."""

import torch
from torch import Tensor

from ._fake import fake


def zeros_like_of_shape(like: Tensor, shape: list[int]) -> Tensor:
    """Makes zeros, as `like.new_zeros(shape)` does.

    Args:
        like: A tensor of the result's type and device.
        shape: The result's shape.

    Returns:
        The zeros.

    >>> ns.ops.memory.zeros_like_of_shape(torch.arange(9), [1, 2])
    tensor([[0, 0]])
    """
    return torch.ops.nagsample._pooled_zeros(like, shape)


@fake("_pooled_zeros")
def _fake_pooled_zeros(like: Tensor, shape: list[int]) -> Tensor:
    return like.new_zeros(shape)


def converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Converts a tensor's type, as `tensor.to(dtype)` does.

    Args:
        tensor: Any dense tensor.
        dtype: The result's type.

    Returns:
        A tensor of the same shape, which is `tensor` itself if it has that type.

    >>> ns.ops.memory.converted(torch.ones(2), torch.long)
    tensor([1, 1])
    """
    if tensor.numel() < 1 << 19 or tensor.dtype == dtype or tensor.requires_grad:
        return tensor.to(dtype)
    return torch.ops.nagsample._pooled_cast(tensor, dtype)


@fake("_pooled_cast")
def _fake_pooled_cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.new_empty(tensor.shape, dtype=dtype)


def concatenated(parts: list[Tensor]) -> Tensor:
    """Joins tensors along their first dimension, as `torch.cat` does.

    Args:
        parts: Tensors of one type, whose other dimensions agree.

    Returns:
        A new tensor with the rows of all.

    >>> ns.ops.memory.concatenated([torch.zeros(1), torch.ones(2)])
    tensor([0., 1., 1.])
    """
    if any(part.requires_grad or part.layout != torch.strided for part in parts):
        return torch.cat(parts)
    return torch.ops.nagsample._pooled_cat(parts)


@fake("_pooled_cat")
def _fake_pooled_cat(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts).contiguous()
