"""`torch.zeros`, `Tensor.to` and `torch.cat`, with large CPU results in pooled memory."""

import torch
from torch import Tensor

from ._fake import fake


def zeros_like_of_shape(like: Tensor, shape: list[int]) -> Tensor:
    """Zeros of the type and device of `like`.

    >>> ns.ops.memory.zeros_like_of_shape(torch.arange(9), [1, 2])
    tensor([[0, 0]])
    """
    return torch.ops.nagsample._pooled_zeros(like, shape)


def converted(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`tensor.to(dtype)`.

    >>> ns.ops.memory.converted(torch.ones(2), torch.long)
    tensor([1, 1])
    """
    if tensor.numel() < 1 << 19 or tensor.dtype == dtype or tensor.requires_grad:
        return tensor.to(dtype)
    return torch.ops.nagsample._pooled_cast(tensor, dtype)


def concatenated(parts: list[Tensor]) -> Tensor:
    """Along the first dimension, of tensors of one type.

    >>> ns.ops.memory.concatenated([torch.zeros(1), torch.ones(2)])
    tensor([0., 1., 1.])
    """
    if any(part.requires_grad or part.layout != torch.strided for part in parts):
        return torch.cat(parts)
    return torch.ops.nagsample._pooled_cat(parts)


@fake("_pooled_zeros")
def _fake_pooled_zeros(like: Tensor, shape: list[int]) -> Tensor:
    return like.new_zeros(shape)


@fake("_pooled_cast")
def _fake_pooled_cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.new_empty(tensor.shape, dtype=dtype)


@fake("_pooled_cat")
def _fake_pooled_cat(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts).contiguous()
