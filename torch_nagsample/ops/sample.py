"""Random samples and noise."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_nodes, as_seed, check_types
from ._fake import fake, fake_random, indices, pointer_count, unknown_length


@check_types
def sparse_sample(
    index: Tensor,
    n_max: int = 32,
    n_min: int = 1,
    mask: Tensor | list[int] | None = None,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Draws a uniform sample of each segment, which is larger for a larger segment.

    A segment of `s` elements gives `floor(n_max * tanh(s / n_max))` of them, but at least `n_min`
    and at most `s`.

    Args:
        index: `[n]` of integers, each element's segment.
        n_max: The most elements that a segment gives. With 0 it gives `round(sqrt(s))`.
        n_min: The fewest elements that a segment gives, if it has that many.
        mask: Which elements may be drawn: `[n]` of booleans, or distinct indices. A segment's count
            still follows from its full size, and is then cut to the elements that it may give.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        `(idx, pointers)`, int64 of the shapes `[drawn]` and `[segments + 1]`. Segment `g` gave the
        elements `idx[pointers[g]:pointers[g + 1]]`, ascending.

    >>> ns.sparse_sample(torch.tensor([0, 0, 0, 0, 1]), n_max=2, n_min=2, seed=0)
    (tensor([0, 3, 4]), tensor([0, 2, 3]))
    """
    allowed = None if mask is None else as_nodes(mask, "mask", index.device)
    return torch.ops.nagsample.sparse_sample(index, n_max, n_min, allowed, as_seed(seed))


@fake_random("sparse_sample")
def _fake_sparse_sample(index: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return indices(index, unknown_length()), indices(index, pointer_count(None))


def sample_segments(
    index: Tensor, ids: Tensor | None, n_max: int, n_min: int, mask: Tensor | None, seed: int | None
) -> tuple[Tensor, Tensor]:
    """`sparse_sample` for some of a scene's segments, with the draws that they get among all.

    Args:
        index, n_max, n_min, mask, seed: As for `sparse_sample`.
        ids: `[segments]` of integers, the number that each segment had in the scene.

    Returns:
        `(idx, pointers)`, as from `sparse_sample`.

    >>> ns.ops.sample.sample_segments(torch.zeros(4).long(), torch.tensor([0]), 2, 2, None, 0)
    (tensor([0, 3]), tensor([0, 2]))
    """
    return torch.ops.nagsample._sample_segments(index, ids, n_max, n_min, mask, seed)


@fake_random("_sample_segments")
def _fake_sample_segments(index: Tensor, ids: Tensor | None, *_: Any) -> tuple[Tensor, Tensor]:
    segments = None if ids is None else ids.shape[0]
    return indices(index, unknown_length()), indices(index, pointer_count(segments))


def sample_counts(sizes: Tensor, n_max: int, n_min: int) -> Tensor:
    """Computes how many elements `sparse_sample` draws from segments of these sizes.

    Args:
        sizes: `[segments]` of integers.
        n_max, n_min: As for `sparse_sample`.

    Returns:
        `[segments]` of int64.

    >>> ns.ops.sample.sample_counts(torch.tensor([1, 32, 1000]), 32, 1)
    tensor([ 1, 24, 32])
    """
    return torch.ops.nagsample._sample_counts(sizes, n_max, n_min)


@fake("_sample_counts")
def _fake_sample_counts(sizes: Tensor, n_max: int, n_min: int) -> Tensor:
    return indices(sizes, sizes.shape[0])


@check_types
def random_subset(
    n: int, k: int, seed: int | None = None, device: torch.device | None = None
) -> Tensor:
    """Draws distinct indices uniformly, at a cost that follows `k` and not `n`.

    Args:
        n: The indices are below this.
        k: How many to draw.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.
        device: Where the result is made, by default on the CPU.

    Returns:
        `[min(k, n)]` of int64, ascending.

    >>> ns.random_subset(1_000_000_000, k=3, seed=0)
    tensor([138709409, 277832872, 971102081])
    """
    return torch.ops.nagsample.random_subset(n, k, as_seed(seed), device)


@fake_random("random_subset")
def _fake_random_subset(
    n: int, k: int, seed: int | None = None, device: torch.device | None = None
) -> Tensor:
    return torch.empty(torch.sym_min(n, k), dtype=torch.long, device=device or "cpu")


@check_types
def weighted_sample(weights: Tensor, k: int, seed: int | None = None) -> Tensor:
    """Draws distinct indices one after the other, each in proportion to its weight.

    Args:
        weights: `[n]`, finite and not negative. An index of weight 0 is never drawn.
        k: How many to draw.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        `[k]` of int64, ascending, or fewer if fewer weights are positive.

    >>> ns.weighted_sample(torch.tensor([5.0, 0, 1]), k=3)
    tensor([0, 2])
    """
    return torch.ops.nagsample.weighted_sample(weights, k, as_seed(seed))


@fake_random("weighted_sample")
def _fake_weighted_sample(weights: Tensor, k: int, seed: int | None = None) -> Tensor:
    return indices(weights, unknown_length())


def sampling_weights(
    sizes: Tensor | None, class_counts: Tensor | None, proportional: bool
) -> Tensor:
    """Computes the weights with which `by_size` and `by_class` sample a level's nodes.

    Args:
        sizes: `[nodes]` of integers, each node's count of points, or None.
        class_counts: `[nodes]` of integers, the scene's count of each node's rarest class, or None.
        proportional: As for `SampleSegments`.

    Returns:
        `[nodes]` of float64.

    >>> small, large = ns.ops.sample.sampling_weights(torch.tensor([1, 200]), None, True)
    >>> bool(small < large)
    True
    """
    return torch.ops.nagsample._node_weights(sizes, class_counts, proportional)


@fake("_node_weights")
def _fake_node_weights(sizes: Tensor | None, class_counts: Tensor, proportional: bool) -> Tensor:
    given = class_counts if sizes is None else sizes
    return given.new_empty(given.shape, dtype=torch.float64)


def random_bits(count: int, seed: int | None, device: torch.device) -> Tensor:
    """Draws distinct random 64-bit words, the same on every device.

    Args:
        count: How many.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.
        device: Where the result is made.

    Returns:
        `[count]` of int64.

    >>> len(ns.ops.sample.random_bits(4, 0, torch.device("cpu")).unique())
    4
    """
    return torch.ops.nagsample._random_bits(count, seed, device)


@fake_random("_random_bits")
def _fake_random_bits(n: int, seed: int | None, device: torch.device) -> Tensor:
    return torch.empty(n, dtype=torch.long, device=device)


def add_noise(values: Tensor, sigma: float, trunc: float, seed: int | None = None) -> Tensor:
    """Adds normal noise.

    Args:
        values: `[n, ...]` of floats.
        sigma: The noise's standard deviation, before any truncation.
        trunc: If positive, the noise is truncated (not clipped) to `[-trunc, trunc]`.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        A tensor like `values`.

    >>> ns.ops.sample.add_noise(torch.zeros(100, 3), sigma=0.01, trunc=0.02).abs().max() <= 0.02
    tensor(True)
    """
    if values.requires_grad:
        return values + add_noise(torch.zeros_like(values), sigma, trunc, seed)
    return torch.ops.nagsample._add_noise(values, sigma, trunc, seed)


@fake_random("_add_noise")
def _fake_add_noise(values: Tensor, sigma: float, trunc: float, seed: int | None) -> Tensor:
    return values.new_empty(values.shape)


def draw_uniforms(count: int, device: torch.device) -> list[float]:
    """Draws floats in [0, 1) from PyTorch's CPU generator.

    Args:
        count: How many.
        device: Where the data is that they decide about. A GPU must not be capturing a CUDA graph.

    Returns:
        A list of `count` floats.

    >>> len(ns.ops.sample.draw_uniforms(3, torch.device("cpu")))
    3
    """
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "a CUDA graph would repeat this random draw; make it outside the capture"
        )
    return torch.rand(count, dtype=torch.float64, device="cpu").numpy().tolist()


def draw_seed() -> int:
    """Draws the seed that a random operator would draw if it were given none.

    Returns:
        An integer in `[0, 2**63)`.

    >>> ns.ops.sample.draw_seed() != ns.ops.sample.draw_seed()
    True
    """
    return int(torch.empty((), dtype=torch.long, device="cpu").random_())
