"""The network that `train` fits: Superpoint Transformer, with a small head for the voxels."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from .. import transforms as T
from ..data.nag import NAG, wrap_levels
from ..nn import SuperpointTransformer
from ..ops.group import aggregate
from ..ops.select import gather_rows
from ._features import SEGMENT_COLUMNS

_WIDTH = 64
_MOST_POOLED = 8
_VOXELS_AT_ONCE = 1 << 15


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Seeds the draws, and keeps to one thread, as PyTorch's products of matrices round otherwise
    with another count. The caller's generator and threads are restored."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


class Network(nn.Module):
    """A superpoint that straddles two classes would lose one of them, and in a sparse survey many
    do. So the head corrects its logits for each voxel, from that voxel's own features."""

    def __init__(self, columns: int, classes: int, length: float) -> None:
        """`length` is the unit, in metres, in which the network sees diameters."""
        super().__init__()
        self.length = length
        self.transformer = SuperpointTransformer(
            columns, classes, segment_features=SEGMENT_COLUMNS + columns, statistics="stored"
        )
        self.of_voxel = nn.Linear(columns, _WIDTH)
        self.of_parent = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.head = nn.Sequential(
            nn.ReLU(), nn.Linear(_WIDTH, _WIDTH // 2), nn.ReLU(), nn.Linear(_WIDTH // 2, classes)
        )
        self._prepare = T.Compose(
            [
                T.SampleSubNodes(n_max=_MOST_POOLED, n_min=_MOST_POOLED // 2),
                T.OnTheFlyHorizontalEdgeFeatures(),
                T.NAGAddSelfLoops(),
            ]
        )

    def _inputs(self, nag: NAG) -> NAG:
        """Segments get their voxels' mean features, and keep only a few voxels for the pool."""
        levels = [copy.copy(level) for level in nag]
        sums, counts = levels[0].x, torch.ones_like(levels[0].x[:, :1])
        for below, level in itertools.pairwise(levels[:3]):
            sums = aggregate(sums, below.super_index, "sum", level.num_nodes)
            counts = aggregate(counts, below.super_index, "sum", level.num_nodes)
            level.x = torch.cat([level.x, sums / counts], 1)
        nag = self._prepare(wrap_levels(levels, 0))
        for level in nag:
            level.pos = level.pos / self.length
        for i in (1, 2):
            nag[i].edge_attr = nag[i].edge_attr.abs().log1p().copysign(nag[i].edge_attr)
        return nag

    def forward(self, nag: NAG, voxels: Tensor | None = None) -> dict[int, Tensor]:
        """The logits of levels 0 to 2 of a `described` NAG. `voxels` chooses rows of level 0."""
        embedded = self.transformer.embed(self._inputs(nag))
        logits = {i: self.transformer.heads[i - 1](x) for i, x in embedded.items()}
        inputs = [nag[0].x, nag[0].super_index]
        inputs = inputs if voxels is None else gather_rows(inputs, voxels)
        of_parents, parts = [self.of_parent(embedded[1]), logits[1]], []
        for x, parents in zip(*(own.split(_VOXELS_AT_ONCE) for own in inputs)):
            context, prior = gather_rows(of_parents, parents)
            parts.append(prior + self.head(self.of_voxel(x) + context))
        return {0: torch.cat(parts), **logits}

    def calibrate(self, nag: NAG) -> None:
        self.transformer.calibrate(self._inputs(nag))
        self.eval()

    @staticmethod
    def classifies(name: str) -> bool:
        """Whether this parameter has a row for each class."""
        return name.startswith(("transformer.heads.", "head.3."))
