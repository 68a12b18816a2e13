"""Batches of crops for training. Each depends only on the seed and its step, so a run can go on."""

import bisect
import math
from collections.abc import Iterator

import numpy as np
import torch

from .. import transforms as T
from ..data._attributes import without
from ..data.data import Data
from ..data.nag import NAG, NAGBatch
from ..ops.group import aggregate
from ..ops.sample import random_subset
from ..transforms._presets import with_every_level
from ._features import GEOMETRY_COLUMNS, SENSORS, described
from ._labelled import Tile, counted_labels
from ._model import Design

_CROPS = 4
# A crop is a count of level 2's segments and not a radius, so that it suits any density.
_SEGMENTS_IN_A_CROP = 32
_SUPERPOINTS_IN_A_STEP = 4 * _CROPS * _SEGMENTS_IN_A_CROP
_TILES_IN_MEMORY = 4
# Tiles stay in memory until each superpoint has been drawn about this often.
_MOST_USES = 4
_CROPS_TO_CALIBRATE, _GROUPS_TO_CALIBRATE = 64, 8
# The share of crops in which a sensor is hidden, and how many deviations it may be off in the rest.
_HIDDEN, _DRIFT = 0.1, 0.3


def seed_draws(*numbers: int) -> None:
    torch.default_generator.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _thinned(voxels: Data, share: float, design: Design) -> NAG:
    """The NAG that a sparser scan of the same place would give. It keeps the known elevations."""
    with torch.random.fork_rng([]):
        seed_draws(voxels.num_nodes)  # So that it does not depend on the step that loads the tile.
        idx = random_subset(voxels.num_nodes, int(share * voxels.num_nodes))
        kept = without(voxels, ["super_index"]).select(idx)
        return with_every_level(kept, design.preset, design.settings, None, ground=T.Compose([]))


def _labelled(whole: NAG, design: Design) -> NAG:
    """A `described` NAG with `y` on each level, less its parts without a label."""
    nag = described(whole, design.features)
    nag[0].y = counted_labels(whole[0], max(design.classes) + 1)[:, design.classes].int()
    for i in (1, 2, 3):
        nag[i].y = aggregate(nag[i - 1].y, nag[i - 1].super_index, "sum", nag[i].num_nodes)
    return nag.select(3, nag[3].y.any(1))


def _for_training(tile: Tile, design: Design) -> list[NAG]:
    """Shapes look different at another density, so the model also learns from thinned copies."""
    whole = NAG.load(tile.path)
    sparser = [_thinned(whole[0], share, design) for share in tile.thinned_shares()]
    return [_labelled(nag, design) for nag in [whole, *sparser]]


def _groups(tiles: list[Tile], rng: np.random.Generator) -> Iterator[list[int]]:
    """Groups of tiles, without end. Each tile is in one group before any is in a second."""
    count = math.ceil(len(tiles) / _TILES_IN_MEMORY)
    while True:
        for group in np.array_split(rng.permutation(len(tiles)), count):
            yield sorted(group.tolist())


class Batches:
    def __init__(
        self, tiles: list[Tile], design: Design, steps: int, seed: list[int], device: torch.device
    ) -> None:
        self._tiles, self._design, self._seed, self._device = tiles, design, seed, device
        self._held: tuple[list[int], NAG] | None = None
        # A group's share of the steps follows its size. Where steps are few, all groups get some.
        total = sum(tile.superpoints for tile in tiles)
        pace = min(_MOST_USES / _SUPERPOINTS_IN_A_STEP, steps / total)
        self._groups: list[list[int]] = []
        self._ends = [0.0]
        groups = _groups(tiles, np.random.default_rng(seed))
        while self._ends[-1] < steps:
            self._groups.append(next(groups))
            size = sum(tiles[i].superpoints for i in self._groups[-1])
            self._ends.append(self._ends[-1] + pace * size)

    def _group_at(self, step: float) -> list[int]:
        return self._groups[bisect.bisect(self._ends, step) - 1]

    def _crops(self, group: list[int], count: int) -> NAG:
        if self._held is None or self._held[0] != group:
            self._held = None  # The old tiles go before the new ones come.
            nags = [nag for i in group for nag in _for_training(self._tiles[i], self._design)]
            self._held = group, NAGBatch.from_nag_list(nags).to(self._device)
        crop = T.SampleRadiusSubgraphs(
            math.inf,
            i_level=2,
            k=count,
            use_batch=False,
            disjoint=True,
            k_max=_SEGMENTS_IN_A_CROP,
            cylindrical=True,
        )
        moves = [T.RandomTiltAndRotate(phi=0), T.RandomAnisotropicScale(0.2), T.RandomAxisFlip()]
        return self._with_other_sensors(T.Compose([crop, *moves])(self._held[1]))

    def _with_other_sensors(self, crops: NAG) -> NAG:
        """Hides or shifts the scanner's fields in each crop, as the next survey's will differ."""
        x, count, first = crops[0].x, len(crops[0].ptr) - 1, GEOMETRY_COLUMNS
        gains, shifts = torch.ones(count, x.shape[1]), torch.zeros(count, x.shape[1])
        for name in self._design.features:
            own, first = slice(first, first + SENSORS[name]), first + SENSORS[name]
            gains[:, own] = torch.rand(count, 1) >= _HIDDEN
            shifts[:, own] = torch.randn(count, 1) * _DRIFT * (name != "returns")
        gains, shifts = (
            own.to(x.device).index_select(0, crops[0].batch) for own in (gains, shifts)
        )
        crops[0].x = (x + shifts).mul_(gains)
        return crops

    def at(self, step: int) -> NAG:
        """This step's batch. It also seeds the draws that follow it."""
        seed_draws(*self._seed, step)
        return self._crops(self._group_at(step), _CROPS)

    def for_calibration(self, steps: int) -> NAG:
        """One large batch, from the tiles of steps all through the training."""
        seed_draws(*self._seed, steps)
        places = (np.arange(_GROUPS_TO_CALIBRATE) + 0.5) * steps / _GROUPS_TO_CALIBRATE
        count = _CROPS_TO_CALIBRATE // _GROUPS_TO_CALIBRATE
        return NAGBatch.from_nag_list([self._crops(self._group_at(at), count) for at in places])
