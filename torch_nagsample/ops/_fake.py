"""What the fake kernels share. They give torch.compile and torch.export the results' shapes."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._torch_private import mark_as_random


def fake(name: str) -> Any:
    """Registers the decorated function as the fake kernel of the operator `name`."""
    return torch.library.register_fake(f"nagsample::{name}")


def fake_random(name: str) -> Callable[[Callable[..., Any]], Any]:
    """`fake` for an operator that draws a seed, so that compilers never merge two of its calls."""

    def register(kernel: Callable[..., Any]) -> Any:
        @functools.wraps(kernel)
        def listed(*args: Any, **kwargs: Any) -> Any:
            mark_as_random(getattr(torch.ops.nagsample, name))
            return kernel(*args, **kwargs)

        return fake(name)(listed)

    return register


def unknown_length() -> Any:
    """A length that depends on the values of the input."""
    return torch.library.get_ctx().new_dynamic_size()


def given_or_unknown(length: int | None) -> Any:
    return unknown_length() if length is None else length


def pointer_count(groups: int | None) -> Any:
    """The length of CSR pointers for `groups` groups, or for an unknown count."""
    # A symbol of its own, as compilers cannot recover one from a result's size of `symbol + 1`.
    return torch.library.get_ctx().new_dynamic_size(min=1) if groups is None else groups + 1


def indices(like: Tensor, *shape: Any) -> Tensor:
    """An int64 result on the device of `like`."""
    return like.new_empty(shape, dtype=torch.long)
