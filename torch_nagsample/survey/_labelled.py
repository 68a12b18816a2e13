"""The labelled NAGs that `train` learns from or is scored on. They are read one at a time."""

import copy
import warnings
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._selection._roles import is_histogram
from ..data.data import Data
from ..data.nag import NAG
from ..io._provenance import PROVENANCE
from ..io.cloud import is_cloud_file
from ..ops.group import aggregate
from ..ops.voxel import voxelize
from ..transforms._presets import EDITION, PRESETS
from ._features import SENSORS, Scaling, fields_of, sensor_columns, spelled
from ._inputs import files_in
from ._model import Design
from ._outputs import difference
from ._runners import Runner
from ._workplace import is_hdf5

# The options of `build` that decide what a voxel and a class are.
_MEANING = ("preset", "size", "remap", "label", "edition")
# A sliver of a tile may lack a feature by chance, so this share of the voxels may.
_MOST_LACKING = 0.01
_LEAST_DEVIATION = 1e-3
# As a share of the preset's `ground_scale`. It is small, so that a tile's edges matter little.
_DENSITY_CELL = 0.2
# The shares of its voxels that a tile's thinned copies keep. A handful would have no shapes.
_THINNED_SHARES, _LEAST_THINNED_VOXELS = (1 / 4, 1 / 16), 500


def counted_labels(voxels: Data, width: int = 0) -> Tensor:
    """Each voxel's count of points by class, in at least `width` columns. Points outside the
    classes count for nothing, and nor do those in a tile's overlap, which are another tile's."""
    if voxels.y is None or not is_histogram(voxels.y):
        return torch.zeros(voxels.num_nodes, width, dtype=torch.long)
    counts = voxels.y if voxels[PROVENANCE].get("last_bin") == "class" else voxels.y[:, :-1]
    counts = counts * voxels.core[:, None] if "core" in voxels else counts
    return torch.nn.functional.pad(counts, (0, max(width - counts.shape[1], 0)))


class Tile(NamedTuple):
    path: Path
    recipe: dict[str, Any]
    fingerprints: list[str]
    counts: list[int]  # The points of each class.
    voxels: int
    superpoints: int  # Those with a label.
    density: float
    sums: dict[str, Tensor]  # For each feature's columns: the count, the sum and that of squares.

    def meaning(self) -> dict[str, Any]:
        return {key: self.recipe.get(key) for key in _MEANING}

    def thinned_shares(self) -> list[float]:
        return [share for share in _THINNED_SHARES if share * self.voxels >= _LEAST_THINNED_VOXELS]

    def least_density(self) -> float:
        """That of the sparsest copy. More points than voxels change nothing."""
        return min(self.density, self.recipe["size"] ** -2) * min(self.thinned_shares(), default=1)


def _density(voxels: Data, cell: float) -> float:
    """The points in a square metre around the average point, so gaps in a survey do not count."""
    owners, cells = voxelize(voxels.pos[:, :2].contiguous(), cell)
    counts = aggregate(voxels.sub.sizes, owners, "sum", len(cells)).double()
    return float(counts.square().sum() / counts.sum()) / cell**2


def _examine(path: Path) -> Tile:
    voxels = NAG.load(path, high=0)[0]
    record: Any = voxels._values.get(PROVENANCE)
    recipe = record.get("recipe", {}) if isinstance(record, dict) else {}
    if not recipe.get("preset"):
        raise ValueError(f"{path} was not made by nagsample build --preset, which train needs")
    if recipe.get("edition") != EDITION:
        raise ValueError(
            f"{path} was made by another version of nagsample, whose preset gave other features "
            "or edges; build it again"
        )
    counts, sums = counted_labels(voxels), {}
    # The field that has the labels would give the answer away.
    label = (recipe.get("label") or "").removeprefix("scalar_")
    sensors = [name for name in SENSORS if not spelled(label, fields_of(name))]
    for name, columns in sensor_columns(voxels, sensors).items():
        powers = torch.stack([~columns.isnan(), columns.double(), columns.double().square()])
        sums[name] = powers.nansum(1)
    superpoints = len(voxels.super_index[counts.any(1)].unique())
    fingerprints = [own["fingerprint"] for own in record["files"]]
    density = _density(voxels, _DENSITY_CELL * PRESETS[recipe["preset"]]["ground_scale"])
    totals = counts.sum(0).tolist()
    return Tile(path, recipe, fingerprints, totals, voxels.num_nodes, superpoints, density, sums)


class Labelled:
    """The NAGs of a folder that have labels. `but` is a subfolder or a NAG to leave out."""

    def __init__(self, source: Path, but: Path | None = None) -> None:
        source.stat()
        paths = files_in(source, is_hdf5, but) if source.is_dir() else [source]
        if not paths or is_cloud_file(paths[0]):
            raise ValueError(f"{source} has no NAG in it; nagsample build --preset makes them")
        if but and not (paths := [path for path in paths if path.resolve() != but.resolve()]):
            raise ValueError(f"{source} has no NAG to learn from besides that for --val")
        jobs = {path: partial(_examine, path) for path in paths}
        tiles = list(Runner(1, None).run(jobs, "NAG", ends_all=(Exception,))[0].values())
        self.source, self.first = source, tiles[0]
        self._check_alike(tiles)
        self.tiles: list[Tile] = [tile for tile in tiles if tile.superpoints]
        if not self.tiles:
            raise ValueError(
                f"{source} has no labels of any class; build it from classified files, and check "
                "--label and --remap"
            )
        if bare := [tile.path for tile in tiles if not tile.counts]:
            warnings.warn(f"{len(bare)} NAGs have no labels, such as {bare[0]}", stacklevel=1)
        self.counts = torch.zeros(max(len(tile.counts) for tile in tiles), dtype=torch.long)
        for tile in self.tiles:
            self.counts[: len(tile.counts)] += torch.tensor(tile.counts)

    def _check_alike(self, tiles: list[Tile]) -> None:
        for tile in tiles:
            if tile.meaning() != self.first.meaning():
                why = difference(tile.meaning(), self.first.meaning(), str(self.first.path))
                raise ValueError(f"{tile.path} {why}; build all the NAGs alike")

    def check_is_held_out(self, held_out: "Labelled") -> None:
        """Refuses NAGs that count the same points, as a score on those would be no score."""
        self._check_alike([held_out.first])
        seen: dict[str, dict[Any, dict[str, Path]]] = {}
        for tile in self.tiles:
            for fingerprint in tile.fingerprints:
                cells = seen.setdefault(fingerprint, {}).setdefault(tile.recipe.get("tile"), {})
                cells[str(tile.recipe.get("cell"))] = tile.path
        for tile in held_out.tiles:
            own_size, own_cell = tile.recipe.get("tile"), str(tile.recipe.get("cell"))
            for fingerprint in tile.fingerprints:
                for size, cells in seen.get(fingerprint, {}).items():
                    twin = cells.get(own_cell) if size == own_size else next(iter(cells.values()))
                    if twin:
                        raise ValueError(
                            f"{tile.path} is not held out, as {twin} is of the same points; move "
                            "some NAGs of one build to the folder for --val"
                        )

    def _lacking(self, name: str) -> Tile | None:
        """A tile that lacks this feature, unless only slivers do."""
        lacking = [tile for tile in self.tiles if name not in tile.sums]
        share = sum(tile.voxels for tile in lacking) / sum(tile.voxels for tile in self.tiles)
        return max(lacking, key=lambda tile: tile.voxels) if share > _MOST_LACKING else None

    def check_features(self, names: Collection[str]) -> None:
        for name in names:
            if tile := self._lacking(name):
                raise ValueError(f"{tile.path} has no {name}, which the model needs")

    def _scaling(self, name: str) -> Scaling:
        sums = torch.stack([tile.sums[name] for tile in self.tiles if name in tile.sums]).sum(0)
        mean, square = sums[1:] / sums[0]
        deviation = (square - mean.square()).clamp(min=0).sqrt().clamp(min=_LEAST_DEVIATION)
        return Scaling(mean.tolist(), deviation.tolist())

    def _features(self, earlier: Mapping[str, Scaling] | None) -> dict[str, Scaling]:
        if earlier is not None:
            self.check_features(earlier)
            return {name: self._scaling(name) for name in earlier}
        found = {name: self._scaling(name) for name in SENSORS if not self._lacking(name)}
        return {name: own for name, own in found.items() if max(own.deviation) > _LEAST_DEVIATION}

    def design(self, earlier: Design | None) -> Design:
        """The design of a model of these NAGs. One that starts from an `earlier` model has its
        features, and keeps its classes if they include those here."""
        recipe, classes = self.first.recipe, self.counts.nonzero()[:, 0].tolist()
        label, remap = recipe["label"], recipe["remap"]
        if earlier and earlier.remap == remap and set(classes) <= set(earlier.classes):
            classes = earlier.classes
        if len(classes) < 2:
            raise ValueError(
                f"{self.source} has no labels to learn from, as all its labelled points are of "
                f"class {classes[0]}; build it from classified files"
            )
        if absent := [code for code, new in remap or [] if new >= 0 and new not in classes]:
            warnings.warn(
                f"{self.source} has no point of the code {absent[0]}, or of its class, so the "
                "model will never predict it",
                stacklevel=1,
            )
        settings = copy.deepcopy(PRESETS[recipe["preset"]]) | {"voxel": recipe["size"]}
        features = self._features(earlier.features if earlier else None)
        tenth = len(self.tiles) // 10
        usual = [
            sorted(tile.least_density() for tile in self.tiles)[tenth],
            sorted(tile.density for tile in self.tiles)[-1 - tenth],
        ]
        return Design(recipe["preset"], EDITION, settings, features, label, remap, classes, usual)
