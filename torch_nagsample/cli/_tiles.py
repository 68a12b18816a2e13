"""`nagsample build --tile`: a NAG for each square of a survey, whichever files hold its points."""

import dataclasses
import shutil
import zlib
from argparse import Namespace
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data._survey import HEADER, frame_of
from ..data.data import Data
from ..io._fields import Reading
from ..io._files import discard_partial_files
from ..io._provenance import PROVENANCE
from ..io.cloud import _opened
from ..transforms import SampleMetricTiling
from . import _folders, _recipes, _spill
from ._alike import make_alike
from ._conversion import Conversion, tell_of_withheld
from ._recipes import Fate
from ._runners import Runner
from ._spill import Cell, Run, Spilled

# With a corner's two coordinates, a tile's name stays within 255 bytes.
_LONGEST_STEM = 200


class _Share(NamedTuple):
    """What one file has of a tile."""

    reading: Reading
    brightest: float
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


def _joined(clouds: list[Data]) -> Data:
    first, keys = clouds[0], clouds[0]._keys_of("node")
    if headers := [cloud[HEADER] for cloud in clouds if HEADER in cloud]:
        placed = next((header for header in headers if header["crs_records"]), headers[0])
        first.set(HEADER, frame_of(placed), "global")
    for cloud in clouds[1:]:
        cloud.pos += cloud.pos_offset - first.pos_offset
    if len(clouds) == 1:
        return first
    return first._with_nodes({key: torch.cat([cloud[key] for cloud in clouds]) for key in keys})


def _update(
    conversion: Conversion,
    shares: list[_Share],
    recipe: dict,
    target: Path,
    rule: tuple[bool, bool],
) -> Fate:
    fate = _recipes.fate_of(target, recipe, *rule)
    if fate not in (Fate.WRITTEN, Fate.REPLACED):
        return fate
    cloud = _joined([share.read() for share in shares])
    ids, core, voxels = cloud.sub, cloud.core, conversion.voxels(cloud)
    del cloud
    # A voxel on the border has the `core` of one member, and these are the others.
    members = voxels.sub.points
    is_core = core[torch.searchsorted(ids, members)]
    border = members[is_core != voxels.core.repeat_interleave(voxels.sub.sizes)]
    nag = conversion.hierarchy(voxels)
    files = [share.entry for share in shares]
    nag[0].set(PROVENANCE, {"recipe": recipe, "files": files, "border_ids": border}, "global")
    nag.save(target, conversion.layout)
    return fate


def _plan(conversion: Conversion, source: Path) -> Reading:
    with _opened(source) as table:
        reading = conversion.reading(table)
    reading.table = table.decoder()
    return reading


class _Survey:
    def __init__(self, options: Namespace) -> None:
        source, self.output = options.input, options.output
        source.stat()
        _folders.check_is_no_file(self.output)
        self.folder = source if source.is_dir() else source.parent
        self.sources = _folders.clouds_in(source, self.output) if source.is_dir() else [source]
        stem = source.stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
        self.stem = "tile" if source.is_dir() else stem
        self.work = self.output / f".{self.stem}.work"
        self.conversion = Conversion.of(options)
        self.tiling = SampleMetricTiling(options.tile, options.overlap)
        self.failed: dict[Path, str] = {}

    def spill(self, runner: Runner) -> dict[Path, tuple[Reading, Spilled]]:
        plans = {source: partial(_plan, self.conversion, source) for source in self.sources}
        readings, self.failed = runner.run(plans, "header")
        make_alike(readings)
        parts = [
            (source, part) for source, own in readings.items() for part in _spill.parts_of(own)
        ]
        job = partial(_spill.spill, self.conversion, self.tiling)
        jobs = {name: partial(job, *name, self.work / str(i)) for i, name in enumerate(parts)}
        results, errors = runner.run(jobs, "part")
        self.failed |= {source: error for (source, _), error in errors.items()}
        files: dict[Path, Spilled] = {}
        for (source, _), spilled in results.items():
            if source not in self.failed and files.setdefault(source, spilled) is not spilled:
                files[source].extend(spilled)
        for source, spilled in files.items():
            tell_of_withheld(source, spilled.withheld)
        if self.conversion.lacks_largest:
            largest = max((spilled.largest_label for spilled in files.values()), default=0)
            self.conversion = dataclasses.replace(self.conversion, largest=largest)
        return {source: (readings[source], spilled) for source, spilled in files.items()}

    def tiles(self, files: dict[Path, tuple[Reading, Spilled]]) -> dict[Path, list[_Share]]:
        """In a tile, each file's ids follow those of the files before it."""
        tiles: dict[Cell, list[_Share]] = defaultdict(list)
        for source, (reading, spilled) in files.items():
            for cell, runs in spilled.runs.items():
                first_id = sum(share.entry["count"] for share in tiles[cell])
                entry = spilled.fingerprint.entry(str(source.relative_to(self.folder)), first_id)
                tiles[cell].append(_Share(reading, spilled.brightest, entry, runs))
        return {
            self._path(cell): shares
            for cell, shares in sorted(tiles.items())
            if any(run.has_core for share in shares for run in share.runs)
        }

    def _path(self, cell: Cell) -> Path:
        x, y = (
            np.format_float_positional(
                round(i * self.tiling.size, 12), 15, fractional=False, trim="-"
            )
            for i in cell
        )
        return self.output / f"{self.stem}_{x}_{y}.h5"

    def recipe(self, shares: list[_Share]) -> dict[str, Any]:
        inputs = [
            [reading.table.describe({}, {}, 16).get(HEADER, {}).get("crs_records"), reading.fields]
            + [brightest, entry, [run.checksum for run in runs]]
            for reading, brightest, entry, runs in shares
        ]
        options = {"tile": self.tiling.size, "overlap": self.tiling.overlap}
        return (
            dataclasses.asdict(self.conversion)
            | options
            | {"input": zlib.crc32(ascii(inputs).encode())}
        )

    def earlier_outputs(self) -> list[Path]:
        whole = [self.output / source.relative_to(self.folder) for source in self.sources]
        return _recipes.tiles_in(self.output, self.stem) + [p.with_suffix(".h5") for p in whole]


def run(options: Namespace) -> int:
    survey = _Survey(options)
    tiles: dict[Path, list[_Share]] = {}
    # A run that was killed outright has left its own.
    shutil.rmtree(survey.work, ignore_errors=True)
    try:
        survey.work.mkdir(parents=True)
        with Runner(options.workers, options.ray, _folders.cores()) as runner:
            tiles = survey.tiles(survey.spill(runner))
            # Without one of its files, a tile may be worse than the one that is there.
            rule = options.force, not survey.failed
            jobs = {
                path: partial(_update, survey.conversion, shares, survey.recipe(shares), path, rule)
                for path, shares in tiles.items()
            }
            fates, errors = runner.run(jobs, "tile")
    finally:
        shutil.rmtree(survey.work, ignore_errors=True)
        discard_partial_files(tiles)
    if not survey.failed:
        names = {str(source.relative_to(survey.folder)) for source in survey.sources}
        _recipes.remove_superseded(survey.earlier_outputs(), tiles, names)
        if options.input.is_dir():
            _recipes.warn_of_leftovers(survey.folder, survey.output, tiles, is_nag=True)
    _recipes.report(fates, len(survey.failed | errors))
    return _folders.report_failures(survey.failed | errors)
