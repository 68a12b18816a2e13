"""`nagsample voxelize` and `nagsample build`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..data._attributes import without
from ..data.data import Data
from ..data.nag import NAG
from ..io._files import require
from ..io.cloud import is_cloud_file, read_cloud
from ..ops.group import aggregate
from ..transforms import GridSampling3D
from ..transforms._presets import PRESETS
from . import _files, _runners

LEVELS_IN_VOXELS = (4, 12, 36)


def _check_labels(cloud: Data, classes: int | None) -> None:
    if classes and cloud.y is None:
        raise ValueError("--classes is given, but there are no labels, or --keys leaves y out")


def _with_bar(steps: list[Any]) -> Iterator[Any]:
    for step in (
        bar := require("tqdm", "files").tqdm(steps, unit="step", disable=None, leave=False)
    ):
        bar.set_description(type(step).__name__)
        yield step


def voxelize(cloud: Data, size: float, classes: int | None = None) -> Data:
    reduce = {"y": "mean"} if cloud.y is not None and cloud.y.is_floating_point() else {}
    _check_labels(cloud, classes)
    labels = "y" if classes else None
    return GridSampling3D(
        size, hist_key=labels, hist_size=classes, hist_out_of_range="last", reduce=reduce
    )(cloud)


def build(voxels: Data, sizes: Sequence[float]) -> NAG:
    """Plain labels stay plain on every level, as histograms would differ in width between files."""
    labels = voxels.y
    if labels is None or labels.dim() > 1 or labels.is_floating_point():
        return NAG.from_grid(voxels, sizes)
    nag = NAG.from_grid(without(voxels, ["y"]), sizes)
    for i in nag.level_range:
        nag[i].y = aggregate(labels, nag.get_super_index(i), "vote", nag[i].num_nodes)
    return nag


@dataclass
class Conversion:
    size: float
    keys: list[str] | None
    classes: int | None
    levels: list[float] | None
    layout: str
    preset: str | None = None
    shows_steps: bool = False

    @property
    def makes_nags(self) -> bool:
        return self.levels is not None or self.preset is not None

    def _superpoints(self, cloud: Data, preset: str) -> NAG:
        _check_labels(cloud, self.classes)
        settings = {"voxel": self.size, "num_classes": self.classes and self.classes - 1}
        # Segments are described by random samples, and a file must give the same on every run.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            progress = _with_bar if self.shows_steps else None
            return NAG.from_cloud(cloud, preset, progress=progress, **settings)

    def convert(self, source: Path, target: Path) -> str:
        cloud = read_cloud(source, self.keys)
        result: Data | NAG
        if self.preset:
            result = self._superpoints(cloud, self.preset)
        else:
            voxels = voxelize(cloud, self.size, self.classes)
            result = voxels if self.levels is None else build(voxels, self.levels)
        target.parent.mkdir(parents=True, exist_ok=True)
        _files.write(target, result, self.layout)
        return f"{_files.sizes(cloud)} points -> {_files.sizes(result)}"

    def __call__(self, source: Path, target: Path) -> tuple[bool, str]:
        """Whether it worked, and what to tell. One bad file must not stop the others."""
        try:
            return True, self.convert(source, target)
        except _files.USER_ERRORS as error:
            return False, _files.one_line(error)


def _plan_folder(source: Path, target: Path, is_nag: bool) -> dict[Path, Path]:
    """Each cloud's output, in the same place under the target folder."""
    if target.is_file():
        raise ValueError(f"{target} is a file, but the output of a folder is a folder")
    if target.resolve() == source.resolve() and not is_nag:
        raise ValueError(f"the output would replace the clouds in {source}; name another folder")
    is_inside = source.resolve() in target.resolve().parents
    plan = {}
    for path in sorted(source.rglob("*")):
        name = path.relative_to(source)
        # Hidden files include the "._" twins that macOS leaves on shared drives.
        is_hidden = any(part.startswith(".") for part in name.parts)
        is_output = is_inside and target.resolve() in path.resolve().parents
        if is_cloud_file(path) and not (path.is_dir() or is_hidden or is_output):
            plan[path] = target / (name.with_suffix(".h5") if is_nag else name)
    if not plan:
        raise ValueError(f"{source} has no LAS, LAZ or PLY file")
    return plan


def _convert_folder(conversion: Conversion, options: Namespace) -> int:
    plan = _plan_folder(options.input, options.output, conversion.makes_nags)
    claims = Counter(plan.values())
    failed = {
        source: f"another file would become {target} too"
        for source, target in plan.items()
        if claims[target] > 1
    }
    jobs = [
        (source, target)
        for source, target in plan.items()
        if source not in failed and (options.force or not target.exists())
    ]
    skipped = len(plan) - len(failed) - len(jobs)
    outcomes = _runners.run(conversion, jobs, options.ray)
    for source, (worked, text) in require("tqdm", "files").tqdm(
        outcomes, total=len(jobs), unit="file", disable=None
    ):
        if not worked:
            failed[source] = text
    print(
        f"{len(plan) - skipped - len(failed)} written, {skipped} already done, {len(failed)} failed"
    )
    for source in sorted(failed):
        print(f"nagsample: {source}: {failed[source]}", file=sys.stderr)
    return int(bool(failed))


def run(options: Namespace) -> int:
    levels, preset = None, getattr(options, "preset", None)
    if options.size is None and preset is None:
        options.refuse("the following arguments are required: --size or --preset")
    size = options.size or PRESETS[str(preset)]["voxel"]
    if options.command == "build" and preset is None:
        levels = options.levels or [size * factor for factor in LEVELS_IN_VOXELS]
        if levels != sorted(set(levels)):
            raise ValueError(f"--levels must grow, but are {levels}")
    layout, is_one_file = getattr(options, "layout", "v3"), not options.input.is_dir()
    conversion = Conversion(
        size, options.keys, options.classes, levels, layout, preset, is_one_file
    )
    if options.input.is_dir():
        return _convert_folder(conversion, options)
    options.input.stat()
    _files.check_suffix(options.output, conversion.makes_nags)
    _files.check_free(options.output, options.force)
    [(_, (worked, text))] = _runners.run(conversion, [(options.input, options.output)], options.ray)
    if not worked:
        raise ValueError(text)
    print(f"{options.output}: {text}")
    return 0
