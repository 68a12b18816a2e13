"""Superpoint Transformer's whole preprocessing list, with its settings for S3DIS and for DALES."""

import copy
import difflib
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from .._errors import BAD_INPUT, named
from .._selection._roles import is_histogram
from ..data._attributes import without
from ..data._survey import LABEL_CODES, headers_of, in_metres
from ..data.data import Batch, Data
from ..data.nag import NAG, NAGBatch, wrap_levels
from . import _check
from ._clouds import positions
from .adjacency import KNN, AdjacencyGraph, ConnectIsolated
from .base import Transform
from .bookkeeping import SaveNodeIndex
from .grid import GridSampling3D
from .ground import GroundElevation
from .keys import AddKeysTo, RemoveKeys
from .point_features import PointFeatures
from .segment_features import SegmentFeatures
from .segment_graphs import RadiusHorizontalGraph
from .superpoints import SuperpointPartition

# Rises when the presets give other results, so that `build` never mixes old tiles with new ones.
EDITION = 1

_SHAPES = ["linearity", "planarity", "scattering"]
_SHARED: dict[str, Any] = {
    "num_classes": None,
    "absolute": False,
    "point_hf": ["rgb", *_SHAPES, "verticality"],
    "knn_step": -1,
    "ground_xy_grid": None,
    "pcp_k_adjacency": 10,
    "pcp_w_adjacency": 1,
    "graph_k_min": 1,
    "graph_se_ratio": 0.3,
    "graph_se_min": 20,
    "graph_cycles": 3,
    "graph_legacy": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "indoor": _SHARED
    | {
        "voxel": 0.03,
        "knn": 45,
        "knn_r": 2,
        "knn_min_search": 25,
        "ground_model": "floor",
        "ground_threshold": 1.5,
        "ground_scale": 4,
        "partition_hf": ["rgb", *_SHAPES, "verticality", "elevation"],
        "pcp_regularization": [0.01, 0.1, 0.5],
        "pcp_spatial_weight": [0.1, 0.1, 0.1],
        "pcp_cutoff": [10, 10, 10],
        "graph_k_max": 30,
        "graph_gap": [0.2, 0.5, 1],
        "graph_margin": 0.2,
    },
    "aerial": _SHARED
    | {
        "voxel": 0.1,
        "knn": 25,
        "knn_r": 10,
        "knn_min_search": 10,
        "ground_model": "terrain",
        "ground_threshold": 5,
        "ground_scale": 20,
        "partition_hf": [*_SHAPES, "elevation"],
        "pcp_regularization": [0.1, 0.2, 0.3],
        "pcp_spatial_weight": [0.1, 0.01, 0.001],
        "pcp_cutoff": [10, 30, 100],
        # Within so wide a gap, this count decides the edges. SPT tests 30 and drops most of them.
        "graph_k_max": 10,
        "graph_gap": [5, 30, 30],
        "graph_margin": 0.5,
    },
}
_ONLY_FOR_THE_PARTITION = ["x", "edge_index", "edge_attr", "node_size"]


def _settings(preset: str, overrides: dict[str, Any]) -> SimpleNamespace:
    settings = copy.deepcopy(PRESETS[_check.choice("preset", preset, list(PRESETS))])
    for name in overrides.keys() - settings.keys():
        nearest = difflib.get_close_matches(name, settings, 1) or settings
        raise TypeError(f"there is no setting {name!r}; try {', '.join(nearest)}")
    # The preset's own lists are cut to the number of levels, or extended by their last entry.
    levels = overrides.get("pcp_regularization", settings["pcp_regularization"])
    count = len(levels) if _check.is_list(levels) else 1
    for name in ("pcp_spatial_weight", "pcp_cutoff", "graph_gap"):
        settings[name] = (settings[name] + settings[name][-1:] * count)[:count]
    return SimpleNamespace(**settings | overrides)


def voxel_step(cloud: Data, size: float, num_classes: int | None, absolute: bool) -> Transform:
    """The step that makes voxels. Labels become histograms, with a last bin for other labels."""
    if cloud.y is None or is_histogram(cloud.y):
        return GridSampling3D(size, absolute=absolute)
    if cloud.y.is_floating_point():
        return GridSampling3D(size, reduce={"y": "mean"}, absolute=absolute)
    if num_classes is None:
        num_classes = max(int(cloud.y.long().max()) + 1, 1)
        if num_classes > 256:
            raise ValueError(
                f"y holds the label {num_classes - 1}; renumber it, or give num_classes"
            )
    bins = _check.integer("num_classes", num_classes, 1) + 1
    return GridSampling3D(
        size, hist_key="y", hist_size=bins, hist_out_of_range="last", absolute=absolute
    )


def _steps(cloud: Data, s: SimpleNamespace) -> list[Transform]:
    """The steps that follow the voxels."""
    features = _check.keys("partition_hf", s.partition_hf)
    features = [
        key for key in features if cloud.rgb is not None or key not in ("rgb", "hsv", "lab")
    ]
    return [
        KNN(s.knn, s.knn_r),
        PointFeatures(
            [*_check.keys("point_hf", s.point_hf), *features], 1, s.knn_step, s.knn_min_search
        ),
        GroundElevation(s.ground_threshold, None, s.ground_xy_grid, s.ground_model, s.ground_scale),
        AdjacencyGraph(min(s.pcp_k_adjacency, s.knn), s.pcp_w_adjacency),
        RemoveKeys(["neighbor_index", "neighbor_distance"]),
        ConnectIsolated(1),
        AddKeysTo(features, delete_after=False),
        SuperpointPartition(
            s.pcp_regularization, s.pcp_spatial_weight, s.pcp_cutoff, k_adjacency=s.pcp_k_adjacency
        ),
        SegmentFeatures(128, 32, mean_keys=[], std_keys=[]),
        RadiusHorizontalGraph(
            s.graph_k_min,
            s.graph_k_max,
            s.graph_gap,
            s.graph_se_ratio,
            s.graph_se_min,
            s.graph_cycles,
            s.graph_margin,
            legacy=s.graph_legacy,
        ),
    ]


Progress = Callable[[list[Transform]], Iterable[Transform]] | None


def _all_steps(cloud: Data, preset: str, overrides: dict[str, Any]) -> list[Transform]:
    s = _settings(preset, overrides)
    steps: list[Transform] = [] if "sub" in cloud else [SaveNodeIndex("sub")]
    return [*steps, voxel_step(cloud, s.voxel, s.num_classes, s.absolute), *_steps(cloud, s)]


def _complaint(cloud: Data, preset: str, overrides: dict[str, Any]) -> str:
    try:
        _all_steps(cloud, preset, overrides)
    except BAD_INPUT as error:
        return str(error)
    return ""


def from_cloud(cloud: Data, preset: str, progress: Progress, overrides: dict[str, Any]) -> NAG:
    if not isinstance(cloud, Data):
        raise TypeError(f"data must be a Data, not {type(cloud).__name__}")
    _check_points(cloud)
    s = _settings(preset, overrides)
    try:
        steps = _all_steps(cloud, preset, overrides)
    except BAD_INPUT as error:
        # A step names its own argument, so find the override that causes this error on its own.
        for name, value in overrides.items():
            if (
                _complaint(cloud, preset, {name: value})
                == str(error)
                != _complaint(cloud, preset, {})
            ):
                raise named(f"{name}={value!r}", error) from None
        raise
    nag = _run(steps, _each_in_metres(cloud), progress)
    counts = nag[0].y
    if counts is None or counts.shape[1:].numel() <= cloud.y.shape[1:].numel():
        return nag
    # The top level has the same totals in fewer rows.
    if not (s.num_classes or nag[-1].y[:, -1].any()):
        return nag
    items = nag.to_nag_list() if isinstance(nag, NAGBatch) else [nag]
    for item in items:
        for level in item if s.num_classes or item[0].y[:, -1].any() else ():
            mark_last_bin(level)
    return NAGBatch.from_nag_list(items) if isinstance(nag, NAGBatch) else nag


def mark_last_bin(data: Data) -> None:
    """Records that the last bin counts labels outside the classes, so it is no class to write."""
    origin = data._values.get(LABEL_CODES, {}) | {"other": data.y.shape[1] - 1}
    data.set(LABEL_CODES, origin, "global")


def _each_in_metres(cloud: Data) -> Data:
    if not isinstance(cloud, Batch) or not any(headers_of(cloud)):
        return in_metres(cloud)
    return Batch.from_data_list(list(map(in_metres, cloud.to_data_list())))


def with_every_level(
    voxels: Data,
    preset: str,
    overrides: dict[str, Any],
    progress: Progress,
    ground: Transform | None = None,
) -> NAG:
    """Runs a preset on voxels, and goes on above a level of one segment.

    So a tile of a few points has as many levels as any other, and can be batched with it. `ground`
    replaces the preset's own step.
    """
    _check_points(voxels)
    steps = _steps(voxels, _settings(preset, overrides))
    steps = [ground if ground and isinstance(own, GroundElevation) else own for own in steps]
    for step in steps:
        if isinstance(step, SuperpointPartition):
            step._ends_early = False
    return _run(steps, voxels, progress)


def _check_points(cloud: Data) -> None:
    if len(positions(cloud)) == 0:
        raise ValueError("the cloud has no points")


def _run(steps: list[Transform], result: Any, progress: Progress) -> NAG:
    own_x = None
    for step in (progress or iter)(steps):
        if isinstance(step, AddKeysTo):
            own_x, result = result.x, without(result, ["x"])
        result = step(result)
    levels = [
        without(result[0], _ONLY_FOR_THE_PARTITION),
        *(without(level, ["x"]) for level in list(result)[1:]),
    ]
    levels[0].set("x", own_x, "node")
    return wrap_levels(levels, 0)
