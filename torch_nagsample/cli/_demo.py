"""`nagsample demo`: the library's main job, from a cloud to batches, a model and labels."""

import itertools
import math
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .. import survey
from .. import transforms as T
from ..data._attributes import without
from ..data._survey import in_metres
from ..data.data import Data
from ..data.nag import NAG
from ..io.cloud import read_cloud, write_cloud
from ..io.scene import example_scene
from ..ops.voxel import voxelize
from ..survey._report import sizes
from ..survey._workplace import check_picture
from ..transforms._presets import PRESETS
from . import _files, _picture

_BATCHES = 5
_POINTS_TO_LEARN_FROM, _STEPS = 60_000, 60
# The LAS codes of the generated town's ground, roads, walls, roofs and trees.
_CODES = [2, 11, 6, 6, 5]
# The scans that the preset was made for have a point to about this many of its voxels' widths.
_SPACING_IN_VOXELS = 2


def _stage(name: str, work: Callable[[], Any]) -> Any:
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    result.validate()
    print(f"{name:28}{elapsed * 1e3:9.1f} ms   {sizes(result)}", flush=True)
    return result


def _widest_extent(data: Data) -> float:
    if data.pos is None or data.num_nodes == 0:
        raise ValueError("the demo needs points with a pos, but there are none")
    return float((data.pos.amax(0) - data.pos.amin(0)).max()) or 1.0


def _voxel_size(cloud: Data) -> float:
    """The smallest of 1, 2, 5, 10 and so on that halves the points, whatever the file's units."""
    voxelize(cloud.pos, math.inf)  # Names a coordinate that is not finite.
    power = math.floor(math.log10(_widest_extent(cloud)))
    steps = [float(f"{digit}e{p}") for p in range(power - 4, power) for digit in (1, 2, 5)]
    halves = (
        size for size in steps if 2 * len(voxelize(cloud.pos.double(), size)[1]) <= cloud.num_nodes
    )
    return next(halves, steps[-1])


def _hierarchy(cloud: Data) -> NAG:
    """The aerial preset, with its lengths scaled to the cloud's spacing."""
    _widest_extent(cloud)
    cloud = in_metres(cloud)
    size, preset = _voxel_size(cloud), PRESETS["aerial"]
    scale = size / preset["voxel"] / _SPACING_IN_VOXELS
    lengths = "knn_r", "ground_threshold", "ground_scale", "graph_margin"
    settings = {name: preset[name] * scale for name in lengths}
    settings["graph_gap"] = [gap * scale for gap in preset["graph_gap"]]
    settings["pcp_spatial_weight"] = [weight / scale**2 for weight in preset["pcp_spatial_weight"]]
    # The terrain's lengths are metres, and a file that states no unit may have any.
    settings["ground_model"] = "ransac"
    # The demo uses no labels, and a survey's codes would make wide histograms.
    cloud = without(cloud, ["y"])
    return _stage(
        f"superpoints, voxels of {size:g}",
        lambda: NAG.from_cloud(cloud, "aerial", voxel=size, **settings),
    )


def _training_chain(nag: NAG) -> T.Compose:
    low = nag.start_i_level
    if len(nag) == 1:
        raise ValueError("the demo needs points in more than one place")
    return T.Compose(
        [
            T.SampleSubNodes(low + 1, low, n_max=32, n_min=8),
            T.SampleRadiusSubgraphs(_widest_extent(nag[low + 1]) / 8, low + 1, k=4, disjoint=True),
            T.SampleSegments(0.1, by_size=True),
            T.NAGRestrictSize("1+", num_nodes=50_000),
        ]
    )


def _step(name: str, work: Callable[[], Any]) -> None:
    start = time.perf_counter()
    work()
    print(f"{name:28}{(time.perf_counter() - start) * 1e3:9.1f} ms", flush=True)


def _learn_and_label(town: Data) -> Data:
    """Trains on another, smaller town, and gives this one with the labels that the model finds."""
    codes, other = torch.tensor(_CODES), example_scene(_POINTS_TO_LEARN_FROM, seed=1)
    other.y = codes[other.y]
    with tempfile.TemporaryDirectory() as folder:
        names = "known.las", "known.h5", "model.pt", "new.las", "labelled.las"
        known, nag, model, new, labelled = (Path(folder, name) for name in names)
        write_cloud(known, other)
        write_cloud(new, without(town, ["y"]))
        _step("build another town", lambda: survey.build(known, nag, preset="aerial"))
        _step(f"train on it for {_STEPS} steps", lambda: survey.train(nag, model, steps=_STEPS))
        _step("predict the first town", lambda: survey.predict(model, new, labelled))
        found = read_cloud(labelled, ["y"])
    print(f"{(found.y == codes[town.y]).float().mean():.1%} of its points have the right label.")
    return found


def _unused_name() -> Path:
    names = (Path(f"nagsample-demo{f'-{i}' if i > 1 else ''}.png") for i in itertools.count(1))
    return next(name for name in names if not name.exists())


def run(options: Namespace) -> None:
    picture = options.picture or (Path("nagsample-demo.png") if options.force else _unused_name())
    if options.picture:
        check_picture(picture, options.force)
    torch.manual_seed(0)
    if options.input is None:
        title, scene = "a generated town", _stage("generate a town", example_scene)
    else:
        title, scene = options.input.name, _stage("read", lambda: _files.read(options.input))
    if isinstance(scene, NAG) and len(scene) == 1:
        scene = scene[-1]
    nag = scene if isinstance(scene, NAG) else _hierarchy(scene)

    chain = _training_chain(nag)
    for i in range(_BATCHES):
        batch = _stage(f"sample batch {i + 1}", lambda: chain(nag))
    print("Sizes are nodes on each level. Every result passed validate().")
    try:
        labelled = _learn_and_label(scene) if options.input is None else None
    except ImportError as error:
        labelled = None
        print(f"No training: {error}")
    try:
        level = min(nag.start_i_level + 2, nag.end_i_level)
        _picture.draw(picture, title, nag, batch, "segment", level, labelled=labelled)
        drawn = "last batch is" if labelled is None else "last batch and the labels are"
        print(f"The {drawn} drawn in {picture}")
    except ImportError as error:
        print(f"No picture: {error}")
