"""Putting our steps and functions in the place of Pointcept's, as its modules are imported."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from .._bridge.imports import after_import, can_import, supply
from .._bridge.patching import replace_everywhere
from .._bridge.stand_ins import TORCH_SCATTER, can_run_voxel_grid
from ..ops.neighbors import knn
from ..ops.voxel import voxel_grid
from . import _models, _pointops, _steps
from ._reporting import note, report_on
from ._versions import is_as_released

_POINT_TRANSFORMER = "pointcept.models.point_transformer_v3.point_transformer_"
_POOLINGS = {
    _POINT_TRANSFORMER + "v3m1_base": ("SerializedPooling", _models.serialized_pooling),
    _POINT_TRANSFORMER + "v3m2_sonata": ("GridPooling", _models.grid_pooling),
    _POINT_TRANSFORMER + "v3m3_utonia": ("GridPooling", _models.grid_pooling),
}
_IN_MODELS = "in the models"
_STAND_INS = [{"pointops": _pointops.MEMBERS}, TORCH_SCATTER, {"torch_cluster": {"knn": knn}}]


def _supply_missing() -> None:
    if not (can_import("torch_scatter") and can_import("torch_cluster")):
        # PyG looks for these two as it is imported, and would take the stand-ins for them.
        can_import("torch_geometric")
    for modules in _STAND_INS:
        if supply(modules):
            note("modules that cannot be imported", next(iter(modules)))


def _supply_voxel_grid(pool: Any) -> None:
    """Several models pool with PyG's."""
    if not can_run_voxel_grid(pool):
        pool.voxel_grid = voxel_grid
        note(_IN_MODELS, "PyG's voxel_grid")


def _is_unedited(name: str, *definitions: Any) -> bool:
    if all(map(is_as_released, definitions)):
        return True
    note("Pointcept keeps what is edited, or from an unknown release", name)
    return False


def _replace_steps(module: Any) -> None:
    for name in _steps.OURS:
        stock = getattr(module, name, None)
        # The user may have registered a step of their own under this name.
        if stock and module.TRANSFORMS.get(name) is stock and _is_unedited(name, stock):
            module.TRANSFORMS.register_module(name, force=True, module=_steps.subclass(name))


def _report_datasets(module: Any) -> None:
    build = module.DATASETS.build_func

    def build_and_report(*args: Any, **kwargs: Any) -> Any:
        dataset = build(*args, **kwargs)
        report_on(dataset)
        return dataset

    module.DATASETS.build_func = build_and_report


def _replace_encode(module: Any) -> None:
    stock = module.encode
    curves = [getattr(module, name, None) for name in ("z_order_encode_", "hilbert_encode_")]
    if _is_unedited("encode", stock, *curves):
        replace_everywhere("pointcept", stock, _models.encode)
        note(_IN_MODELS, "encode")


def _replace_serialization(module: Any) -> None:
    # Ours does not call `encode`, so it would miss an edit to that.
    has_known_codes = getattr(module, "encode", None) is _models.encode
    if has_known_codes and _is_unedited("Point.serialization", module.Point.serialization):
        module.Point.serialization = _models.serialization
        note(_IN_MODELS, "Point.serialization")


def _replace_pooling(module: Any) -> None:
    name, forward = _POOLINGS[module.__name__]
    layer = getattr(module, name, None)
    if layer and _is_unedited(name, layer):
        layer.forward = forward
        note(_IN_MODELS, name)


def _when_imported(name: str, action: Callable[[Any], None]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        after_import(name, lambda: action(sys.modules[name]))


@functools.cache
def accelerate() -> None:
    """Makes Pointcept's data steps, serialization and pooling run on this library's kernels.

    Call it before you import Pointcept, at the top level of your script, so that spawned ranks and
    workers call it too. It stands in for `pointops`, `torch_scatter` and `torch_cluster` where they
    cannot be imported, and for PyG's `voxel_grid` where that cannot run. If Pointcept has been
    imported already, it affects the datasets that are built later.

    Your own steps, edited steps and options that it does not know stay Pointcept's. As each dataset
    is built, it says on stderr what it has taken over. A second call does nothing.

    >>> from torch_nagsample.pointcept import accelerate
    >>> accelerate()  # doctest: +SKIP
    >>> from pointcept.datasets import build_dataset  # doctest: +SKIP
    """
    _supply_missing()
    _when_imported("torch_geometric.nn.pool", _supply_voxel_grid)
    _when_imported(_steps.TRANSFORMS_MODULE, _replace_steps)
    _when_imported("pointcept.datasets.builder", _report_datasets)
    _when_imported("pointcept.models.utils.serialization.default", _replace_encode)
    _when_imported(_models.STRUCTURE_MODULE, _replace_serialization)
    for name in _POOLINGS:
        _when_imported(name, _replace_pooling)
