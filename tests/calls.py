"""One valid call of every operator in `torch.ops.nagsample`, for the tests that hold for all.

Each family's test file lists its own, in a function `calls(given)`.
"""

import numpy as np
import torch
from inputs import t
from ops import (
    test_attention,
    test_geometry,
    test_graph,
    test_group,
    test_neighbors,
    test_partition,
    test_sample,
    test_segment,
    test_select,
    test_voxel,
)
from ops.test_select import select_arguments as select_arguments

FAMILIES = [
    test_voxel,
    test_group,
    test_sample,
    test_select,
    test_graph,
    test_attention,
    test_neighbors,
    test_partition,
    test_geometry,
    test_segment,
]


class Given:
    """Random inputs with `n` rows. For the default `n`, the indices fit every integer type."""

    def __init__(self, n):
        self.n, self.rng = n, np.random.default_rng(0)
        self.pos = t(self.rng.random((n, 3))).float()
        self.index = self.below(n // 4)
        self.edges = self.below(n, 2, n)
        self.weights = t(self.rng.random(n)).float()
        self.batch = self.below(2).sort().values
        self.pointers = torch.arange(0, n + 1, 4)

    def below(self, limit, *shape):
        """Random integers below `limit`, by default `n` of them."""
        return t(self.rng.integers(limit, size=shape or self.n))


def calls(n=100):
    """The arguments of each operator, by its name."""
    given = Given(n)
    return {name: call for family in FAMILIES for name, call in family.calls(given).items()}


NAMES = list(calls())
PUBLIC = [name for name in NAMES if not name.startswith("_")]
POOLED = ["_pooled_zeros", "_pooled_cast", "_pooled_cat"]
RANDOM = ["sparse_sample", "random_subset", "weighted_sample", "neighbor_sample"]


def operator(name):
    return getattr(torch.ops.nagsample, name)
