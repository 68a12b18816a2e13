"""Giving SPT the PyG 2.3 and torchmetrics 0.11 that it was written for, out of newer ones.

The libraries' own classes never change. While SPT is imported, some of their names lead to
subclasses, which SPT keeps. The other patches are to SPT's classes.
"""

import contextlib
import importlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from .._bridge.imports import can_import
from .._bridge.patching import replaced, wrap
from .._bridge.stand_ins import can_run_voxel_grid
from .._optional import require
from ..ops.voxel import voxel_grid
from ._versions import spt_class

Replacement = tuple[Any, str, Any]

_HAS_TORCHVISION = "_TORCHVISION_GREATER_EQUAL_0_8"
_SCORES = "_MeanAveragePrecision__calculate_recall_precision_scores"
_METRIC_OPTIONS = {
    "compute_on_cpu",
    "compute_with_cache",
    "dist_sync_fn",
    "dist_sync_on_step",
    "distributed_available_fn",
    "process_group",
    "sync_on_compute",
}


def _for_pyg() -> Iterator[Replacement]:
    pyg = require("torch_geometric", "spt")
    batch, data, transform = pyg.data.Batch, pyg.data.Data, pyg.transforms.BaseTransform
    # SPT's Batch derives from both, so one metaclass must derive from the other.
    if not isinstance(batch, type(data)):
        joined = type("BatchMeta", (type(batch), type(data)), {})
        yield pyg.data, "Batch", joined("Batch", (batch,), {})
    # SPT's transforms define `__call__`, and not the abstract `forward`.
    if inspect.isabstract(transform):
        members = {"forward": lambda self, data: self(data)}
        yield (
            pyg.transforms,
            "BaseTransform",
            type(transform)("BaseTransform", (transform,), members),
        )
    if not can_run_voxel_grid(pyg.nn.pool):
        yield pyg.nn.pool, "voxel_grid", voxel_grid


def _for_torchmetrics() -> Iterator[Replacement]:
    """SPT's mean average precision derives from that for images, which needs torchvision or
    pycocotools. It uses neither, and only one private method of that class."""
    if not can_import("torchmetrics"):
        return
    metrics, flags, current = (
        importlib.import_module(f"torchmetrics{name}")
        for name in ("", ".utilities.imports", ".detection.mean_ap")
    )
    if getattr(flags, _HAS_TORCHVISION, False) and hasattr(current.MeanAveragePrecision, _SCORES):
        return
    older = current
    if not hasattr(current.MeanAveragePrecision, _SCORES):
        older = importlib.import_module("torchmetrics.detection._mean_ap")
    members = {"is_differentiable": False, "higher_is_better": True, "full_state_update": True}
    scores = {_SCORES: staticmethod(getattr(older.MeanAveragePrecision, _SCORES))}
    base = type(metrics.Metric)("MeanAveragePrecision", (metrics.Metric,), members | scores)
    yield current, "MeanAveragePrecision", base
    yield flags, _HAS_TORCHVISION, True


class _Keys(list[str]):
    """SPT reads `data.keys`, and PyG from 2.4 calls it."""

    def __call__(self) -> list[str]:
        return self


def _without_model_settings(start: Callable[..., None], *arguments: Any, **options: Any) -> None:
    """SPT passes its model's settings on to its metrics, and torchmetrics 1 refuses them."""
    known = _METRIC_OPTIONS | inspect.signature(start).parameters.keys()
    start(*arguments, **{name: value for name, value in options.items() if name in known})


def _patch_classes() -> None:
    data = spt_class("data", "Data")
    if data and callable(keys := data.keys):
        data.keys = property(lambda self: _Keys(keys(self)))
    for name in "PanopticQuality3D", "MeanAveragePrecision3D":
        if metric := spt_class("metrics", name):
            wrap(metric, "__init__", _without_model_settings)


@contextlib.contextmanager
def as_spt_expects() -> Iterator[None]:
    """The context to import SPT in."""
    with contextlib.ExitStack() as stack:
        for replacement in [*_for_pyg(), *_for_torchmetrics()]:
            stack.enter_context(replaced(*replacement))
        yield
    _patch_classes()
