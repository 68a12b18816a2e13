"""`build` and `voxelize`: their arguments, and which way a run goes."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from ..io._codes import Pairs, as_pairs
from ..transforms import SampleMetricTiling, _check
from ..transforms._presets import PRESETS
from ._conversion import Conversion
from ._report import Report, checked
from ._runners import Runner, cores
from ._tiles import build_tiles
from ._whole_files import convert_file, convert_folder

_LEVELS_IN_VOXELS = (4, 12, 36)
# Each point is then copied to 121 tiles.
_MOST_OVERLAP_IN_TILES = 5


def _length(name: str, value: float) -> float:
    if not math.isfinite(_check.positive(name, value)):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def _of_points(
    keys: Sequence[str] | None,
    label: str | None,
    remap: Mapping[int, int] | None,
    classes: int | None,
) -> tuple[list[str] | None, str | None, Pairs | None, int | None]:
    """The options that say what to keep of each point, checked."""
    pairs = as_pairs(remap)
    if classes is not None:
        least = max(2, max(new for _, new in pairs) + 1 if pairs else 0)
        classes = _check.integer("classes", classes, least)
    return None if keys is None else _check.keys("keys", keys), label, pairs, classes


def _each_file(
    conversion: Conversion, source: Path, output: Path, runner: Runner, force: bool
) -> Report:
    convert = convert_folder if source.is_dir() else convert_file
    return checked(convert(conversion, source, output, runner, force))


def voxelize(
    source: str | PathLike[str],
    output: str | PathLike[str],
    size: float,
    *,
    keys: Sequence[str] | None = None,
    label: str | None = None,
    remap: Mapping[int, int] | None = None,
    classes: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    force: bool = False,
) -> Report:
    """Reduces each cloud to one point for each voxel, as `nagsample voxelize` does.

    Args:
        source: A LAS, LAZ or PLY file, or a folder of them.
        output: A LAS, LAZ, PLY or .h5 file, or a folder for a folder.
        size: The side of a voxel, in the file's units.
        keys, label, remap, classes, workers, ray, force: As for `build`.

    Returns:
        A `Report`. It raises the same errors as `build`.

    >>> ns.write_cloud("town.laz", ns.example_scene(5000))
    >>> report = ns.survey.voxelize("town.laz", "thin.laz", size=2)
    >>> ns.read_cloud("thin.laz").num_nodes < 500
    True
    """
    conversion = Conversion(_length("size", size), *_of_points(keys, label, remap, classes))
    Path(source).stat()
    return _each_file(conversion, Path(source), Path(output), Runner(workers, ray), force)


def build(
    source: str | PathLike[str],
    output: str | PathLike[str],
    *,
    preset: str | None = None,
    size: float | None = None,
    levels: Sequence[float] | None = None,
    tile: float | None = None,
    overlap: float = 0,
    keys: Sequence[str] | None = None,
    label: str | None = None,
    remap: Mapping[int, int] | None = None,
    classes: int | None = None,
    layout: str = "v3",
    workers: int | None = None,
    ray: str | None = None,
    force: bool = False,
) -> Report:
    """Makes NAGs of a survey, as `nagsample build` does. A second call makes only those that are
    missing, so a stopped run goes on.

    Args:
        source: A LAS, LAZ or PLY file, or a folder of them.
        output: An .h5 file, or a folder for a folder or for tiles.
        preset: "aerial" or "indoor" makes superpoints, in metres whatever unit the files state.
        size: The side of a voxel: in metres with a preset, and else in the file's units. Without a
            preset it is needed, and the levels are nested grids.
        levels: The cells of those grids, by default 4, 12 and 36 times `size`.
        tile: Makes a NAG of each square of this side, in the file's units, across all the files.
        overlap: How far a tile reaches beyond its square.
        keys: The attributes to keep besides `pos`, by default all.
        label: The field that has the labels, by default the classification.
        remap: The class of each of that field's codes. Any other code becomes -1.
        classes: Counts labels in histograms of this many bins, of which the last is for the others.
        layout: "v2" or "v3", for that version of Superpoint Transformer.
        workers: How many processes work at once: by default a core each for tiles, and else one.
        ray: The address of a Ray cluster to work on, or "local".
        force: Replaces earlier outputs of these sources, with any predictions saved in them.

    Returns:
        A `Report`.

    Raises:
        ValueError: The output has files that other options or inputs made. Nothing is written.
        SurveyError: Some files or tiles failed, and the others are written.

    >>> ns.write_cloud("town.laz", ns.example_scene(5000))
    >>> report = ns.survey.build("town.laz", "nags", preset="aerial", tile=100, workers=1)
    >>> [path.name for path in report.written if "-" not in path.name]
    ['town_0_0.h5']
    """
    shared = _of_points(keys, label, remap, classes)
    if preset is None:
        if size is None:
            raise ValueError("give a preset, or the size of a voxel")
        size = _length("size", size)
        levels = [_length("levels", own) for own in levels or [size * n for n in _LEVELS_IN_VOXELS]]
        if levels != sorted(set(levels)):
            raise ValueError(f"--levels must grow, but are {levels}")
    elif levels is not None:
        raise ValueError("levels are for nested grids, and a preset makes superpoints; give one")
    else:
        voxel = PRESETS[_check.choice("preset", preset, list(PRESETS))]["voxel"]
        size = _length("size", voxel if size is None else size)
    conversion = Conversion(
        size,
        *shared,
        levels=None if levels is None else list(levels),
        preset=preset,
        layout=_check.choice("layout", layout, ("v2", "v3")),
        largest=max(new for _, new in shared[2]) if shared[2] and preset else None,
    )
    Path(source).stat()
    if tile is None:
        if overlap:
            raise ValueError("overlap needs tile")
        return _each_file(conversion, Path(source), Path(output), Runner(workers, ray), force)
    tiling = SampleMetricTiling(_length("tile", tile), overlap)
    if tiling.overlap > _MOST_OVERLAP_IN_TILES * tiling.size:
        raise ValueError(
            f"--overlap {overlap:g} would copy each point to too many tiles; the limit is "
            f"{_MOST_OVERLAP_IN_TILES} times --tile, which is {tile:g}"
        )
    runner = Runner(workers, ray, by_default=cores())
    return checked(build_tiles(conversion, tiling, Path(source), Path(output), runner, force))
