"""Our equivalent of each of SPT's steps, read from its attributes."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import transforms as ours
from .._selection._roles import color_keys
from .._selection._selection import Selection
from ..data.nag import NAG
from ..ops.geometry import FEATURES
from ..transforms.compose import as_in_spt
from ._versions import is_as_released

Settings = dict[str, Any]


class _NAGCast(ours.NAGCast):
    """SPT's cast. It also casts booleans, takes only `rgb` for a colour, narrows times, and
    never moves the origin. Before version 3 it narrows `pos_offset` too."""

    narrows_offset = False

    def _near_the_origin(self, nag: NAG) -> NAG:
        return nag

    def _cast(self, key: str, value: Any, role: str) -> Any:
        dtype = getattr(value, "dtype", None)
        if key == "pos_offset":
            is_narrowed = self.narrows_offset and value.is_floating_point()
            return value.to(self.fp_dtype) if is_narrowed else value
        if dtype == torch.float64 and role in ("record", "measure"):
            return value.to(self.fp_dtype)
        if dtype == torch.bool:
            value = value.byte()
        elif role == "color" and key not in color_keys(False):
            role = "measure"
        return super()._cast(key, value, role)


class _NodeSize(ours.NodeSize):
    """SPT's count. It sums the `node_size` of the level `stored`, if that level has one."""

    def __init__(self, low: int, stored: int) -> None:
        super().__init__(low)
        self.stored = stored

    def _sample(self, selection: Selection) -> None:
        position, count = self.stored - selection.start, len(selection.levels)
        sizes = selection.level(position).get("node_size") if 0 <= position < count else None
        if sizes is None:
            return super()._sample(selection)
        for above in range(position + 1, count):
            sizes = selection.sum_up(sizes, above, above - 1)
            selection.level(above).put("node_size", sizes)


def _cast(settings: Settings, version: int, levels: range) -> Any:
    step = _NAGCast(**settings)
    step.narrows_offset = version == 2
    return step


def _node_size(settings: Settings, version: int, levels: range) -> Any:
    low = settings["low"]
    stored = low if version == 3 else 1 if low == 0 else -1
    return _NodeSize(stored=stored, **settings) if low < levels[-1] else None


def _subgraphs(kind: type) -> Callable[..., Any]:
    def make(settings: Settings, version: int, levels: range) -> Any:
        if version == 2 and settings["i_level"] not in (None, *levels):
            settings["i_level"] = levels[-1]
        return as_in_spt(kind, **settings)

    return make


def _unless(kind: type, is_off: Callable[[Settings], bool], **fixed: Any) -> Callable[..., Any]:
    return lambda settings, *_: None if is_off(settings) else as_in_spt(kind, **settings | fixed)


def _same(kind: type, **fixed: Any) -> Callable[..., Any]:
    return _unless(kind, lambda _: False, **fixed)


def _left_to_spt_unless(is_off: Callable[[Settings], bool]) -> Callable[..., Any]:
    def make(settings: Settings, *_: Any) -> None:
        if not is_off(settings):
            raise ValueError("SPT runs this")

    return make


def _never(settings: Settings) -> bool:
    return settings["p"] <= 0


def _remove_keys(settings: Settings, *_: Any) -> Any:
    if {"batch", "ptr"} & set(settings["keys"]):
        raise ValueError("our batches need these")
    return ours.NAGRemoveKeys(**settings)


def _horizontal(settings: Settings, *_: Any) -> Any:
    settings["keys"] = [key for key in settings["keys"] if key in FEATURES]  # SPT skips others.
    return as_in_spt(ours.OnTheFlyHorizontalEdgeFeatures, **settings)


# Each builds our step from the attributes of SPT's, SPT's major version and the NAG's levels. It
# returns None if the step would do nothing, and raises ValueError if SPT has to run it.
_MAKERS: dict[str, Callable[..., Any]] = {
    "NAGCast": _cast,
    "NodeSize": _node_size,
    "NAGRemoveKeys": _remove_keys,
    "NAGSaveNodeIndex": _same(ours.NAGSaveNodeIndex),
    "NAGSelectByKey": _same(ours.NAGSelectByKey),
    "NAGAddKeysTo": _unless(ours.NAGAddKeysTo, lambda s: not s["keys"]),
    "SampleSubNodes": _same(ours.SampleSubNodes, mask=None),  # SPT ignores it.
    "SampleRadiusSubgraphs": _subgraphs(ours.SampleRadiusSubgraphs),
    "SampleKHopSubgraphs": _subgraphs(ours.SampleKHopSubgraphs),
    "SampleSegments": _same(ours.SampleSegments),
    "SampleEdges": _unless(ours.SampleEdges, lambda s: min(s["n_min"], s["n_max"]) < 0),
    "NAGRestrictSize": _same(ours.NAGRestrictSize),
    "CenterPosition": _same(ours.CenterPosition),
    "RandomTiltAndRotate": _same(ours.RandomTiltAndRotate),
    "RandomAnisotropicScale": _same(ours.RandomAnisotropicScale),
    "RandomAxisFlip": _same(ours.RandomAxisFlip),
    "OnTheFlyHorizontalEdgeFeatures": _horizontal,
    "OnTheFlyVerticalEdgeFeatures": _unless(
        ours.OnTheFlyVerticalEdgeFeatures, lambda s: not s["keys"]
    ),
    # SPT skips a level without edges, as in a small tile or crop, and its model then fails.
    "NAGAddSelfLoops": _same(ours.NAGAddSelfLoops, legacy=False),
    "NAGJitterKey": _unless(ours.NAGJitterKey, lambda s: s["sigma"] <= 0),
    "NAGDropoutColumns": _unless(ours.NAGDropoutColumns, _never, inplace=False),
    "NAGDropoutRows": _unless(ours.NAGDropoutRows, _never, inplace=False),
    "NAGColorAutoContrast": _unless(ours.NAGColorAutoContrast, _never),
    "NAGColorDrop": _unless(ours.NAGColorDrop, _never),
    "OnTheFlyInstanceGraph": _left_to_spt_unless(lambda s: s["level"] is None or s["level"] < 0),
    "QuantizePointCoordinates": _left_to_spt_unless(lambda s: s["grid_size"] <= 0),
}
# SPT's versions disagree on which level each entry of such a list is for.
_PER_LEVEL = ("ratio", "sigma", "trunc", "p", "n_min", "n_max", "num_nodes", "num_edges")
LEFT_TO_SPT = object()


@functools.lru_cache(256)
def _translated(kind: Any, attributes: tuple[Any, ...], version: int, levels: range) -> Any:
    settings = dict(attributes)
    if not is_as_released(kind) or any(
        isinstance(settings.get(name), tuple) for name in _PER_LEVEL
    ):
        return LEFT_TO_SPT
    level, includes_last = settings.get("level"), version == 2 and "Dropout" in kind.__name__
    if isinstance(level, str) and level.endswith("-") and not includes_last:
        settings["level"] = f"{int(level[:-1]) - 1}-"
    return _MAKERS[kind.__name__](settings, version, levels)


def _frozen(value: Any) -> Any:
    if isinstance(value, Tensor):
        return tuple(value.flatten().tolist())
    return tuple(value) if isinstance(value, list) else value


def translate(step: Any, version: int, levels: range) -> Any:
    """Our transform, None where there is nothing to do, or LEFT_TO_SPT.

    The attributes are read at each call, as a schedule may change them.
    """
    kind: Any = type(step)
    if kind.__name__ not in _MAKERS or not kind.__module__.startswith("src."):
        return LEFT_TO_SPT
    attributes = tuple((name, _frozen(value)) for name, value in vars(step).items())
    try:
        return _translated(kind, attributes, version, levels)
    except (KeyError, TypeError, ValueError):  # Settings that ours does not take.
        return LEFT_TO_SPT
