"""`nagsample demo`: the library's main job, from a cloud to training batches."""

import itertools
import math
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .. import transforms as T
from ..data._attributes import without
from ..data._survey import in_metres
from ..data.data import Data
from ..data.nag import NAG
from ..io.scene import example_scene
from ..ops.voxel import voxelize
from ..survey._report import sizes
from ..transforms._presets import PRESETS
from . import _files, _picture

_BATCHES = 5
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


def _unused_name() -> Path:
    names = (Path(f"nagsample-demo{f'-{i}' if i > 1 else ''}.png") for i in itertools.count(1))
    return next(name for name in names if not name.exists())


def run(options: Namespace) -> None:
    picture = options.picture or (Path("nagsample-demo.png") if options.force else _unused_name())
    if options.picture:
        _picture.check_output(picture, options.force)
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
        _picture.draw(
            picture, title, nag, batch, "segment", min(nag.start_i_level + 2, nag.end_i_level)
        )
        print(f"The last batch is drawn in {picture}")
    except ImportError as error:
        print(f"No picture: {error}")
