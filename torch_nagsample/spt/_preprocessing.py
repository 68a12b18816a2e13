"""Running SPT's `pre_transform`, which starts from a Data and ends in a NAG."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import transforms as ours
from ..data._attributes import without
from ..data.nag import NAG, wrap_levels
from ..transforms.compose import as_in_spt
from ._containers import Containers
from ._steps import LEFT_TO_SPT, translate
from ._versions import is_as_released


def _move(kind: type) -> Callable[..., Any]:
    def make(device: torch.device) -> Any:
        return None if device.type == "cuda" and not torch.cuda.is_available() else kind(device)

    return make


def _voxels(grid_size: float, bins: dict[str, int], **settings: Any) -> Any:
    settings |= {"hist_key": list(bins), "hist_size": list(bins.values()), "inplace": False}
    return as_in_spt(ours.GridSampling3D, grid_size, **settings)


def _neighbors(save_as_csr: bool = False, **settings: Any) -> Any:
    return LEFT_TO_SPT if save_as_csr else ours.KNN(**settings)


def _makers(version: int, partition: bool) -> dict[str, Callable[..., Any]]:
    alike = "SaveNodeIndex AddKeysTo RemoveKeys PointFeatures RoomPosition AdjacencyGraph"
    alike += " ConnectIsolated RadiusHorizontalGraph"
    makers = {name: functools.partial(as_in_spt, getattr(ours, name)) for name in alike.split()}
    return makers | {
        "DataTo": _move(ours.DataTo),
        "NAGTo": _move(ours.NAGTo),
        "GridSampling3D": _voxels,
        "KNN": _neighbors,
        "GroundElevation": lambda kwargs, **s: as_in_spt(ours.GroundElevation, **s, **kwargs),
        "SegmentFeatures": lambda **s: ours.SegmentFeatures(**s, double_verticality=version == 3),
        **({"CutPursuitPartition": ours.SuperpointPartition} if partition else {}),
    }


def translate_preprocessing(step: Any, version: int, partition: bool) -> Any:
    """Our transform for a preprocessing step, None if there is nothing to do, or LEFT_TO_SPT."""
    kind: Any = type(step)
    if kind.__name__ == "NAGRemoveKeys":
        return translate(step, version, range(0))
    make = _makers(version, partition).get(kind.__name__)
    if make is None or not kind.__module__.startswith("src.") or not is_as_released(kind):
        return LEFT_TO_SPT
    try:
        return make(**vars(step))
    except (TypeError, ValueError):  # Settings that ours does not take.
        return LEFT_TO_SPT


def is_partition(step: Any) -> bool:
    return any(kind.__name__ == "CutPursuitPartition" for kind in type(step).__mro__)


def _padded(nag: Any, count: int) -> Any:
    """Adds levels of one node to a tile that was merged into one before it had `count` levels.

    SPT reads each file's top level by its number, and batches level by level.
    """
    if not isinstance(nag, NAG):  # An edited step may give anything.
        return nag
    levels = list(nag)
    while len(levels) < count and levels[-1].num_nodes == 1:
        levels.append(ours.SuperpointPartition()._coarsen(levels[-1], 0, 0, 0))
    return wrap_levels(levels, 0)


def _with_padding(pairs: list[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    for step, translation in pairs:
        yield step, translation
        if is_partition(step) and isinstance(step.regularization, list):
            yield None, functools.partial(_padded, count=len(step.regularization) + 1)


def _run_ours(containers: Containers, work: list[Any], source: Any) -> Any:
    is_nag = hasattr(source, "_list")
    result = containers.ours(source) if is_nag else containers.our_level(source, False)
    for step in work:
        result = step(result)
    if not isinstance(result, NAG):
        return containers.plain(result)
    # After SPT's own partition, only level 0 has pos_offset.
    levels = [
        without(level, ["pos_offset"] * (i > 0 and not is_nag)) for i, level in enumerate(result)
    ]
    return containers.nag(list(map(containers.plain, levels)), result.start_i_level, False)


def preprocess(containers: Containers, pairs: list[tuple[Any, Any]], data: Any) -> Any:
    """Runs the list. `pairs` holds each of SPT's steps with its translation."""
    runs = itertools.groupby(_with_padding(pairs), lambda pair: pair[1] is LEFT_TO_SPT)
    for is_left, run in runs:
        needed = [pair for pair in run if pair[1] is not None]
        if not is_left and containers.can_preprocess(data):
            data = _run_ours(containers, [translation for _, translation in needed], data)
            continue
        for step, _ in needed:
            data = data if step is None else step(data)
    return data
