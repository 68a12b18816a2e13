"""Random samples. With `seed=None`, each call draws its seed from PyTorch's CPU generator."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_nodes, as_seed, expect
from ._fake import fake, fake_random, indices, pointer_count, unknown_length


def sparse_sample(
    index: Tensor,
    n_max: int = 32,
    n_min: int = 1,
    mask: Tensor | None = None,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """`(idx, pointers)`: a uniform sample of each segment, grouped by segment, ascending within it.

    A segment of s elements gives `floor(n_max * tanh(s / n_max))`, raised to `n_min` and cut to s,
    or `round(sqrt(s))` where `n_max` is 0. `mask` (booleans or distinct indices) limits which
    elements may be drawn.

    With a mask, the count still comes from the whole segment, and is then cut to the masked
    elements.

    >>> ns.sparse_sample(torch.tensor([0, 0, 0, 0, 1]), n_max=2, n_min=2, seed=0)
    (tensor([0, 3, 4]), tensor([0, 2, 3]))
    """
    if not torch.jit.is_scripting():
        expect(int, n_max=n_max, n_min=n_min)
        expect(Tensor, index=index)
        if mask is not None and isinstance(index, Tensor):
            mask = as_nodes(mask, "mask", index.device)
    return torch.ops.nagsample.sparse_sample(index, n_max, n_min, mask, as_seed(seed))


def random_subset(
    n: int, k: int, seed: int | None = None, device: torch.device | None = None
) -> Tensor:
    """`min(k, n)` distinct indices below `n`, uniform and ascending. The cost follows `k`.

    >>> ns.random_subset(1_000_000_000, k=3, seed=0)
    tensor([138709409, 277832872, 971102081])
    """
    if not torch.jit.is_scripting():
        expect(int, n=n, k=k)
    return torch.ops.nagsample.random_subset(n, k, as_seed(seed), device)


def weighted_sample(weights: Tensor, k: int, seed: int | None = None) -> Tensor:
    """`k` distinct indices, ascending, as successive draws in proportion to `weights` give them.

    A zero weight is never drawn, so there may be fewer.

    >>> ns.weighted_sample(torch.tensor([5.0, 0, 1]), k=3)
    tensor([0, 2])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, weights=weights)
        expect(int, k=k)
    return torch.ops.nagsample.weighted_sample(weights, k, as_seed(seed))


def add_noise(values: Tensor, sigma: float, trunc: float) -> Tensor:
    """`values` plus normal noise, truncated (not clipped) to `±trunc` where that is positive.

    >>> ns.ops.sample.add_noise(torch.zeros(100, 3), sigma=0.01, trunc=0.02).abs().max() <= 0.02
    tensor(True)
    """
    if values.requires_grad:
        return values + add_noise(torch.zeros_like(values), sigma, trunc)
    return torch.ops.nagsample._add_noise(values, sigma, trunc, None)


def draw_uniforms(count: int, device: torch.device) -> list[float]:
    """In [0, 1), from PyTorch's CPU generator, for a choice about data on `device`."""
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "a CUDA graph would repeat this random draw; make it outside the capture"
        )
    return torch.rand(count, dtype=torch.float64, device="cpu").numpy().tolist()


def draw_seed() -> int:
    """The draw that a random operator makes when it is given no seed."""
    return int(torch.empty((), dtype=torch.long, device="cpu").random_())


@fake_random("sparse_sample")
def _fake_sparse_sample(index: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return indices(index, unknown_length()), indices(index, pointer_count(None))


@fake_random("_sample_segments")
def _fake_sample_segments(index: Tensor, ids: Tensor | None, *_: Any) -> tuple[Tensor, Tensor]:
    segments = None if ids is None else ids.shape[0]
    return indices(index, unknown_length()), indices(index, pointer_count(segments))


@fake("_sample_counts")
def _fake_sample_counts(sizes: Tensor, n_max: int, n_min: int) -> Tensor:
    return indices(sizes, sizes.shape[0])


@fake_random("random_subset")
def _fake_random_subset(
    n: int, k: int, seed: int | None = None, device: torch.device | None = None
) -> Tensor:
    return torch.empty(torch.sym_min(n, k), dtype=torch.long, device=device or "cpu")


@fake_random("weighted_sample")
def _fake_weighted_sample(weights: Tensor, k: int, seed: int | None = None) -> Tensor:
    return indices(weights, unknown_length())


@fake("_node_weights")
def _fake_node_weights(sizes: Tensor | None, class_counts: Tensor, proportional: bool) -> Tensor:
    given = class_counts if sizes is None else sizes
    return given.new_empty(given.shape, dtype=torch.float64)


def random_bits(count: int, seed: int | None, device: torch.device) -> Tensor:
    """Distinct random words.

    >>> len(ns.ops.sample.random_bits(4, 0, torch.device("cpu")).unique())
    4
    """
    return torch.ops.nagsample._random_bits(count, seed, device)


@fake_random("_random_bits")
def _fake_random_bits(n: int, seed: int | None, device: torch.device) -> Tensor:
    return torch.empty(n, dtype=torch.long, device=device)


@fake_random("_add_noise")
def _fake_add_noise(values: Tensor, sigma: float, trunc: float, seed: int | None) -> Tensor:
    return values.new_empty(values.shape)
