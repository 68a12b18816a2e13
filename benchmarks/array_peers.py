"""The fastest ways that we know to do some of the cases with NumPy, SciPy and pandas."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor


def counting_sort(keys: Tensor, groups: int) -> np.ndarray:
    """The stable order, which SciPy finds to store a matrix of one entry a row by its columns."""
    entries = np.ones(len(keys), bool), keys.numpy(), np.arange(len(keys) + 1)
    by_rows = importlib.import_module("scipy.sparse").csr_array(entries, (len(keys), groups))
    return by_rows.tocsc().indices


def weighted_sample(weights: Tensor, k: int, rng: np.random.Generator) -> np.ndarray:
    """The first k of a race, in which each index runs at the speed of its weight."""
    arrivals = rng.standard_exponential(len(weights), np.float32)
    arrivals /= weights.numpy()
    return arrivals.argpartition(k)[:k]


def balls(pos: np.ndarray, centres: np.ndarray, r: float) -> Iterator[np.ndarray]:
    """Only the points that are near enough on the first axis are measured."""
    xs = pos[:, 0].copy()
    for centre in centres:
        slab = np.flatnonzero((xs > centre[0] - r) & (xs < centre[0] + r))
        offsets = pos.take(slab, 0) - centre
        yield slab[np.einsum("pa,pa->p", offsets, offsets) < r * r]


def exclude_edges(pandas: Any, edges: Tensor, excluded: Tensor) -> np.ndarray:
    """An edge is packed into one integer, for the hash table of pandas."""
    keys, unwanted = ((source << 32 | target).numpy() for source, target in (edges, excluded))
    is_unwanted = pandas.Series(keys, copy=False).isin(unwanted).to_numpy()
    return edges.numpy().take(np.flatnonzero(~is_unwanted), 1)
