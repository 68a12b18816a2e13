"""`nagsample voxelize` and `nagsample build`, with an output for each file."""

import dataclasses
import json
import warnings
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.data import Data
from ..io._files import discard_partial_files
from ..io._provenance import PROVENANCE, Fingerprint
from ..io.cloud import _opened, _write, is_cloud_file
from . import _files, _folders, _recipes
from ._conversion import Conversion, largest_label, tell_of_withheld, withheld_in
from ._recipes import Fate
from ._runners import Runner


def _read(conversion: Conversion, source: Path, name: str) -> tuple[Data, dict[str, Any]]:
    """The points that are not withheld, and what tells their file from any other."""
    fingerprint, withheld = Fingerprint(), [np.zeros(0, bool)]
    with _opened(source) as table:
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
    return cloud, fingerprint.entry(name, first_id=0)


def _recipe(conversion: Conversion, source: Path) -> dict[str, Any]:
    """By content, as another survey may have older files of the same names."""
    return dataclasses.asdict(conversion) | {"input": _recipes.checksum_of(source)}


def _convert(
    conversion: Conversion,
    source: Path,
    name: str,
    target: Path,
    recipe: dict[str, Any],
    is_alone: bool = False,
) -> str | None:
    """Says what it made. In a folder, a file without points is no failure."""
    cloud, entry = _read(conversion, source, name)
    if conversion.preset and not cloud.num_nodes and not is_alone:
        warnings.warn(f"{source} has no points, and so gets no NAG", stacklevel=1)
        target.unlink(missing_ok=True)
        return None
    points, result = cloud.num_nodes, conversion.voxels(cloud, is_cloud_file(target))
    del cloud
    target.parent.mkdir(parents=True, exist_ok=True)
    if conversion.makes_nags:
        nag = conversion.hierarchy(result, shows_steps=is_alone)
        nag[0].set(PROVENANCE, {"recipe": recipe, "files": [entry]}, "global")
        nag.save(target, conversion.layout)
        return f"{points:,} points -> {_files.sizes(nag)}"
    if is_cloud_file(target):
        _write(target, result, None if is_alone else json.dumps(recipe))
    else:
        result.save(target)
    return f"{points:,} points -> {_files.sizes(result)}"


def _update(conversion: Conversion, source: Path, name: str, target: Path, force: bool) -> Fate:
    recipe = _recipe(conversion, source)
    fate = _recipes.fate_of(target, recipe, force)
    if fate not in (Fate.WRITTEN, Fate.REPLACED):
        return fate
    return fate if _convert(conversion, source, name, target, recipe) else Fate.EMPTY


def _largest_label(conversion: Conversion, source: Path) -> int:
    with _opened(source) as table:
        reading = conversion.reading(table)
        reading.fields = {key: names for key, names in reading.fields.items() if key == "y"}
        return max((largest_label(reading, records) for records in reading.chunks()), default=0)


def _convert_folder(conversion: Conversion, options: Namespace) -> int:
    folder, output = options.input, options.output
    plan, failed = _folders.mirrored(folder, output, conversion.makes_nags)
    try:
        with Runner(options.workers, options.ray) as runner:
            if conversion.lacks_largest:
                scans = {source: partial(_largest_label, conversion, source) for source in plan}
                largest = max(runner.run(scans, "file")[0].values(), default=0)
                conversion = dataclasses.replace(conversion, largest=largest)
            jobs = {
                source: partial(
                    _update, conversion, source, str(source.relative_to(folder)), to, options.force
                )
                for source, to in plan.items()
            }
            fates, errors = runner.run(jobs, "file")
    finally:
        discard_partial_files(plan.values())
    failed |= errors
    current, names = set(plan.values()), {str(source.relative_to(folder)) for source in plan}
    if conversion.makes_nags and not failed:
        _recipes.remove_superseded(_recipes.tiles_in(output, "tile"), current, names)
    _recipes.warn_of_leftovers(folder, output, current, conversion.makes_nags)
    _recipes.report({plan[source]: fate for source, fate in fates.items()}, len(failed))
    return _folders.report_failures(failed)


def run(options: Namespace) -> int:
    conversion, source, target = Conversion.of(options), options.input, options.output
    if source.is_dir():
        return _convert_folder(conversion, options)
    source.stat()
    _files.check_suffix(target, conversion.makes_nags)
    _files.check_free(target, options.force)
    recipe = _recipe(conversion, source)
    try:
        with Runner(1, options.ray) as runner:
            job = partial(_convert, conversion, source, source.name, target, recipe, is_alone=True)
            texts, errors = runner.run({source: job}, "file")
    finally:
        discard_partial_files([target])
    if errors:
        raise ValueError(errors[source])
    print(f"{target}: {texts[source]}")
    return 0
