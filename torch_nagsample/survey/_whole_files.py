"""`voxelize` and `build` without tiles: an output for each file."""

import dataclasses
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .._errors import naming
from ..data.data import Data
from ..io._provenance import PROVENANCE, Fingerprint
from ..io.cloud import _opened, _write, is_cloud_file
from ._conversion import Conversion, largest_label, tell_of_withheld, withheld_in
from ._fields import plan_reading
from ._inputs import checksum_of, mirrored, note_copy
from ._memory import advising_tiles, check_room
from ._outputs import Outputs, Recipe
from ._report import Report, sizes
from ._runners import Runner
from ._workplace import check_suffix, claim_file, work_folder

# Less than reading and voxelising need for a point.
_LEAST_BYTES = 60


def _read(conversion: Conversion, source: Path) -> tuple[Data, Fingerprint]:
    """The points that are not withheld, and the file's fingerprint."""
    fingerprint, withheld = Fingerprint(), [np.zeros(0, bool)]
    with _opened(source) as table:
        check_room(table.count, _LEAST_BYTES)
        reading = conversion.reading(table)

        def chunks() -> Iterator[np.ndarray]:
            for records in fingerprint.of(table, reading.small_chunks()):
                withheld.append(withheld_in(table, records))
                yield records

        cloud = reading.read(chunks())
    if conversion.makes_nags:
        cloud.set("sub", torch.arange(table.count), "node")
    if (left_out := np.concatenate(withheld)).any():
        tell_of_withheld(source, int(left_out.sum()))
        cloud = cloud.select(torch.from_numpy(~left_out))
    return cloud, fingerprint


@advising_tiles()
def _convert(conversion: Conversion, source: Path, recipe: Recipe, target: Path) -> str | None:
    """Converts one file, and returns a line on what it made. In a folder, a file without points
    gives None and is no failure."""
    cloud, fingerprint = _read(conversion, source)
    is_alone = recipe["output"] is None
    if conversion.preset and not cloud.num_nodes and not is_alone:
        warnings.warn(f"{source} has no points, and so gets no NAG", stacklevel=1)
        return None
    if conversion.lacks_largest and cloud.y is not None:
        conversion = dataclasses.replace(conversion, largest=largest_label(cloud.y.numpy()))
        recipe = recipe | conversion.options()
    points = cloud.num_nodes
    result: Any
    result, last_bin = conversion.voxels(
        conversion.for_a_cloud_file(cloud) if is_cloud_file(target) else cloud
    )
    del cloud
    if conversion.makes_nags:
        result = conversion.hierarchy(result, shows_steps=is_alone)
        entry = fingerprint.entry(recipe["source"], 0) | {"checksum": recipe["input"]}
        record = {"recipe": recipe, "files": [entry], "last_bin": last_bin}
        result[0].set(PROVENANCE, record, "global")
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_cloud_file(target):
        _write(target, result, json.dumps(recipe))
    else:
        result.save(target, conversion.layout)
    return f"{points:,} points -> {sizes(result)}"


def _examine(conversion: Conversion, source: Path) -> tuple[Any, int, int]:
    """A file's fields, its checksum and, where the histograms need it, its largest label."""
    plan, largest = plan_reading(conversion, source), 0
    if conversion.lacks_largest and "y" in plan.fields:
        with _opened(source) as table:
            reading = conversion.reading(table)
            reading.fields = {"y": reading.fields["y"]}
            labels = [np.unique(reading.labels(records)) for records in reading.chunks()]
        largest = max(map(largest_label, labels), default=0)
    return plan, checksum_of(source), largest


def convert_folder(
    conversion: Conversion, folder: Path, output: Path, runner: Runner, force: bool
) -> Report:
    targets, failed = mirrored(folder, output, conversion.makes_nags)
    with work_folder(output) as work, runner.writing_to(work):
        outputs = Outputs(output, work, folder, conversion.makes_nags)
        jobs = {source: partial(_examine, conversion, source) for source in targets}
        facts, errors = runner.run(jobs, "file")
        if not facts:
            return Report(failed=failed | errors)
        readings, checksums, labels = zip(*facts.values())
        conversion.check_fields(readings)
        if conversion.lacks_largest:
            earlier = 0 if force else outputs.largest_label(conversion.options())
            conversion = dataclasses.replace(conversion, largest=max(earlier, *labels))
        sources = {targets[source]: source for source in facts}
        recipes = {
            target: conversion.options()
            | {"input": checksum, "source": str(source.relative_to(folder))}
            | {"output": str(target.relative_to(output))}
            for (target, source), checksum in zip(sources.items(), checksums)
        }
        changes = outputs.compare(recipes, checksums, force)
        changes.check(force)
        if (failed or errors) and changes.superseded:  # They may hold points of those files.
            return Report(failed=failed | errors)

        def job(target: Path) -> Callable[[Path], str | None]:
            return partial(_convert, conversion, sources[target], recipes[target])

        report = outputs.make(changes, job, runner, "file", together=False)
    for target in report.written:
        note_copy(folder, sources[target], target)
    report.failed = failed | errors | {sources[to]: why for to, why in report.failed.items()}
    return report


def convert_file(
    conversion: Conversion, source: Path, target: Path, runner: Runner, force: bool
) -> Report:
    check_suffix(target, conversion.makes_nags)
    claim_file(target, force)
    reading = plan_reading(conversion, source)
    with naming(str(source)):
        conversion.check_fields([reading])
    # The user has named it, so it is never taken for one of a folder's outputs.
    recipe = conversion.options() | {"input": checksum_of(source), "source": source.name}
    job = partial(_convert, conversion, source, recipe | {"output": None}, target)
    with runner.writing_to(target.parent):
        return Report({target: runner.run_one(job)})
