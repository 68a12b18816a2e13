"""Loading SPT's checkpoints, and keeping the solver's name in them.

They hold pickled objects, `getattr` among them, so a list of allowed names would be no safer than
loading them in full. That is done only in the calls to which the user hands a checkpoint.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .._bridge.patching import replaced, wrap
from .._bridge.report import say
from ._solver import RECORD, Solver
from ._versions import spt_class


@functools.cache
def _warn_once(path: str) -> None:
    say(f"loads {path} in full. A checkpoint can run code, so use only those that you trust")


def _in_full(function: Callable[..., Any], options: dict[str, Any], path: Any) -> bool:
    """Makes a call of Lightning's load `path` in full, unless the caller forbade that.

    Before version 2.6, Lightning has no such argument and always does.
    """
    if path is None or options.get("weights_only"):
        return False
    _warn_once(str(path))
    if "weights_only" in inspect.signature(function).parameters:
        options["weights_only"] = False
    return True


def _patch_trainer(trainer: Any, models: Any, prepare: Callable[[Any, Any], None]) -> None:
    def run(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        call = inspect.signature(original).bind(*arguments, **options)
        model, datamodule, path = map(call.arguments.get, ("model", "datamodule", "ckpt_path"))
        # Without a model, the trainer takes the best checkpoint of its own run.
        path = path or ("best" if model is None else None)
        is_trusted = _in_full(original, call.arguments, path)
        # Lightning would preprocess the whole dataset before it opens the checkpoint.
        if is_trusted and datamodule and isinstance(model, models) and Path(str(path)).is_file():
            prepare(torch.load(str(path), "cpu", weights_only=False), datamodule)
        return original(*call.args, **call.kwargs)

    for name in "fit", "validate", "test", "predict":
        wrap(trainer, name, run)


def _patch_models(models: Any, solver: Solver) -> None:
    def save(original: Callable[..., None], model: Any, checkpoint: dict[str, Any]) -> None:
        original(model, checkpoint)
        steps = getattr(model.trainer.datamodule, "pre_transform", None)
        checkpoint[RECORD] = solver.name if steps is None else solver.of(steps)

    def load(original: Callable[..., None], model: Any, checkpoint: dict[str, Any]) -> None:
        solver.follow(checkpoint)
        original(model, checkpoint)

    def load_from_checkpoint(cls: Any, checkpoint_path: Any, *others: Any, **options: Any) -> Any:
        original = super(models, cls).load_from_checkpoint
        _in_full(original, options, checkpoint_path)
        return original(checkpoint_path, *others, **options)

    wrap(models, "on_save_checkpoint", save)
    wrap(models, "on_load_checkpoint", load)
    models.load_from_checkpoint = classmethod(load_from_checkpoint)


def _patch_pretrained_cnn(network: Any) -> None:
    original = network.load_checkpoint

    @functools.wraps(original)
    def load_checkpoint(first_stage: Any, ckpt_path: Any, *others: Any, **options: Any) -> Any:
        if ckpt_path is not None:
            _warn_once(str(ckpt_path))
        with replaced(torch, "load", functools.partial(torch.load, weights_only=False)):
            return original(first_stage, ckpt_path, *others, **options)

    network.load_checkpoint = staticmethod(load_checkpoint)


def take_over(solver: Solver, remake_lists: Callable[[Any], None]) -> None:
    """`remake_lists` gives a datamodule the lists for a solver that has changed."""

    def prepare(checkpoint: dict[str, Any], datamodule: Any) -> None:
        if solver.follow(checkpoint, can_remake_lists=True):
            remake_lists(datamodule)

    if models := spt_class("models.semantic", "SemanticSegmentationModule"):
        _patch_models(models, solver)
        _patch_trainer(sys.modules["pytorch_lightning"].Trainer, models, prepare)
    if network := spt_class("transforms", "PretrainedCNN"):
        _patch_pretrained_cnn(network)
