"""`build` with tiles: a NAG for each square of a survey, whichever files hold its points."""

import dataclasses
import math
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data._survey import metres_in_a_unit
from ..data.data import Data
from ..io._fields import Reading
from ..io._provenance import PROVENANCE
from ..transforms import SampleMetricTiling, Transform
from ..transforms._terrain import MARGIN
from ._conversion import Conversion, tell_of_withheld
from ._fields import Fields, common_frame, plan_reading
from ._ground import Block, LowPoints, SavedGround, save_terrain
from ._inputs import checksum_of, clouds_in
from ._memory import advising_tiles
from ._outputs import Outputs, Recipe
from ._report import Report, sizes
from ._runners import Runner
from ._spill import Cell, Run, Spilled, Spilling, TooManyTiles, parts_of
from ._workplace import work_folder

# With a corner's two coordinates, a tile's name stays within 255 bytes.
_LONGEST_STEM = 200


class _File(NamedTuple):
    name: str
    checksum: int
    reading: Reading
    spilled: Spilled


class _Share(NamedTuple):
    """What one file has of a tile."""

    reading: Reading
    brightest: dict[str, float]
    entry: dict[str, Any]
    runs: list[Run]

    def read(self) -> Data:
        dtype = self.reading.table.dtype
        records, count = (run.records(dtype) for run in self.runs), sum(r.points for r in self.runs)
        cloud = self.reading.read(records, count, self.brightest, exact=True)
        ids, core = map(np.concatenate, zip(*(run.ids_and_core(dtype) for run in self.runs)))
        cloud.set("sub", torch.from_numpy(ids + self.entry["first_id"]), "node")
        cloud.set("core", torch.from_numpy(core), "node", "record")
        return cloud


@advising_tiles()
def _build_tile(
    conversion: Conversion,
    fields: Fields,
    ground: Transform | None,
    shares: list[_Share],
    recipe: Recipe,
    target: Path,
) -> str:
    cloud = fields.join([share.read() for share in shares])
    files, ids, core = [share.entry for share in shares], cloud.sub, cloud.core
    voxels, last_bin = conversion.voxels(cloud)
    del cloud
    # A voxel on the border has the `core` of one member, and these are the others.
    members = voxels.sub.points
    is_core = core[torch.searchsorted(ids, members)]
    border = members[is_core != voxels.core.repeat_interleave(voxels.sub.sizes)]
    nag = conversion.hierarchy(voxels, ground=ground)
    record = {"recipe": recipe, "files": files, "border_ids": border, "last_bin": last_bin}
    nag[0].set(PROVENANCE, record, "global")
    nag.save(target, conversion.layout)
    return f"{len(ids):,} points -> {sizes(nag)}"


def _examine(conversion: Conversion, source: Path) -> tuple[Reading, int]:
    return plan_reading(conversion, source), checksum_of(source)


def _shares_by_tile(files: list[_File]) -> dict[Cell, list[_Share]]:
    """What each file has of each tile. In a tile, a file's ids follow those of the files before it.
    The files are ordered by content, so that renaming them changes nothing."""
    tiles: dict[Cell, list[_Share]] = defaultdict(list)
    for name, checksum, reading, spilled in sorted(files, key=lambda file: file.checksum):
        for cell, runs in spilled.runs.items():
            first_id = sum(share.entry["count"] for share in tiles[cell])
            entry = spilled.fingerprint.entry(name, first_id) | {"checksum": checksum}
            tiles[cell].append(_Share(reading, spilled.brightest, entry, runs))
    return {
        cell: shares
        for cell, shares in sorted(tiles.items())
        if any(run.has_core for share in shares for run in share.runs)
    }


class _Survey:
    def __init__(
        self,
        conversion: Conversion,
        tiling: SampleMetricTiling,
        source: Path,
        output: Path,
        chosen: list[Path] | None,
    ) -> None:
        self.conversion, self.tiling, self.output = conversion, tiling, output
        self.folder = source if source.is_dir() else source.parent
        self.sources = chosen or (clouds_in(source, output) if source.is_dir() else [source])
        stem = source.stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
        self.stem = "tile" if source.is_dir() else stem
        self.failed: dict[Path, str] = {}
        self.frame: dict[str, Any] = {}

    def spill(self, runner: Runner, work: Path) -> dict[Path, _File]:
        """Sorts the files' records by tile. A file without points is left out."""
        plans = {source: partial(_examine, self.conversion, source) for source in self.sources}
        examined, self.failed = runner.run(plans, "file")
        readings = {source: own for source, (own, _) in examined.items() if own.table.count}
        if readings:
            self.conversion.check_fields(list(readings.values()))
        self.frame = common_frame(readings)
        points = sum(reading.table.count for reading in readings.values())
        spilling = Spilling(self.conversion, self.tiling, points)
        jobs: dict[tuple[Path, tuple[int, int]], Callable[[], Spilled]] = {}
        for source, reading in readings.items():
            header = reading.table.header()
            metres = metres_in_a_unit(header if header.get("crs_records") else self.frame)
            for part in parts_of(reading):
                path = work / str(len(jobs))
                jobs[source, part] = partial(spilling.spill, source, part, metres, path)
        results, errors = runner.run(jobs, "part", ends_all=(OSError, TooManyTiles))
        self.failed |= {source: error for (source, _), error in errors.items()}
        files: dict[Path, _File] = {}
        for (source, _), spilled in results.items():
            if source in files:
                files[source].spilled.extend(spilled)
            elif source not in self.failed:
                name = str(source.relative_to(self.folder))
                files[source] = _File(name, examined[source][1], readings[source], spilled)
        twins: dict[str, Path] = {}
        for source, file in files.items():
            tell_of_withheld(source, file.spilled.withheld)
            if (twin := twins.setdefault(file.spilled.fingerprint.text, source)) != source:
                warnings.warn(f"{twin} and {source} have the same points; both count", stacklevel=1)
        runs = (own for file in files.values() for own in file.spilled.runs.items())
        spilling.check_count(len({cell for cell, own in runs if any(r.has_core for r in own)}))
        return files

    def options(self) -> Recipe:
        return self.conversion.options() | {
            "tile": self.tiling.size,
            "overlap": self.tiling.overlap,
        }

    def path(self, cell: Cell) -> Path:
        x, y = (
            np.format_float_positional(
                round(i * self.tiling.size, 12), 15, fractional=False, trim="-"
            )
            for i in cell
        )
        return self.output / f"{self.stem}_{x}_{y}.h5"

    def recipes(
        self, tiles: dict[Cell, list[_Share]], files: list[_File], fields: Fields
    ) -> dict[Path, Recipe]:
        """Each tile's recipe. Its input is its own files, those that shape its terrain, and the
        fields of all the files."""
        files = [file for file in files if file.spilled.runs]
        cells = [np.array(list(file.spilled.runs)) for file in files]
        low, high = (np.array([end(own, 0) for own in cells]) for end in (np.min, np.max))
        checksums = np.array([file.checksum for file in files])
        reach = math.ceil(MARGIN / (self.tiling.size * metres_in_a_unit(self.frame)[0]))
        recipes = {}
        for cell, shares in tiles.items():
            inputs: list[Any] = [[share.entry["checksum"] for share in shares], fields.names]
            if self.conversion.ground == "terrain":
                is_near = ((low - reach <= cell) & (cell <= high + reach)).all(1)
                inputs.append(sorted(checksums[is_near].tolist()))
            path, checksum = self.path(cell), zlib.crc32(ascii(inputs).encode())
            recipes[path] = self.options() | {"input": checksum, "cell": cell, "output": path.name}
        return recipes

    def ground(self, files: list[_File], runner: Runner, work: Path) -> Transform | None:
        """The step that gives elevations on the survey's one terrain, or None if each tile can find
        its own ground."""
        if self.conversion.ground != "terrain":
            return None
        blocks: dict[Block, list[LowPoints]] = defaultdict(list)
        for file in files:
            for block, lows in file.spilled.lows.items():
                blocks[block] += lows
        jobs = {block: partial(save_terrain, work, block, lows) for block, lows in blocks.items()}
        runner.run(jobs, "block", ends_all=(Exception,))
        return SavedGround(work, self.conversion.settings["ground_scale"])


def build_tiles(
    conversion: Conversion,
    tiling: SampleMetricTiling,
    source: Path,
    output: Path,
    runner: Runner,
    force: bool,
    chosen: list[Path] | None = None,
) -> Report:
    """`chosen` are the files of `source` to read, by default all."""
    survey = _Survey(conversion, tiling, source, output, chosen)
    with work_folder(output) as work, runner.writing_to(work):
        outputs = Outputs(output, work, source, are_nags=True)
        by_source = survey.spill(runner, work)
        if not (files := list(by_source.values())):
            if not survey.failed:
                raise ValueError(f"{source} has no points")
            return Report(failed=survey.failed)
        if conversion.lacks_largest:
            earlier = 0 if force else outputs.largest_label(survey.options())
            largest = max(earlier, *(file.spilled.largest_label for file in files))
            survey.conversion = dataclasses.replace(conversion, largest=largest)
        empty = {s: f.reading.read([], 0, f.spilled.brightest, True) for s, f in by_source.items()}
        fields, tiles = Fields(empty, survey.frame), _shares_by_tile(files)
        recipes = survey.recipes(tiles, files, fields)
        marks = [mark for f in files for mark in (f.checksum, f.spilled.fingerprint.text)]
        changes = outputs.compare(recipes, marks, force)
        if survey.failed and changes.conflicts:  # A tile that lacks a file replaces none.
            return Report(failed=survey.failed)
        changes.check(force)
        fields.tell_of_gaps()
        ground = survey.ground(files, runner, work) if changes.missing else None

        def job(path: Path) -> Callable[[Path], str]:
            shares = tiles[recipes[path]["cell"]]
            return partial(_build_tile, survey.conversion, fields, ground, shares, recipes[path])

        report = outputs.make(changes, job, runner, "tile", together=True)
    report.failed |= survey.failed
    return report
