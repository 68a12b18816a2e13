"""Callbacks with which a current Lightning trains as the one that SPT was written for."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._bridge.patching import wrap
from ._versions import spt_class


def gather_metrics(trainer: Any) -> None:
    """At the end of an epoch, Lightning's progress bar gathers the metrics in the first process
    alone. The others go on to gather SPT's confusion matrix, and each waits for the other for good.
    So all of them gather the metrics first.
    """
    if trainer.world_size > 1:
        _ = trainer.progress_bar_metrics


def renew_last_checkpoint(trainer: Any) -> None:
    """Lightning 2.6 writes last.ckpt only along with a better score, so a run that was resumed from
    it would lose every epoch since the best one."""
    if trainer.state.fn != "fit" or trainer.sanity_checking:
        return
    for saver in trainer.checkpoint_callbacks:
        path = getattr(saver, "last_model_path", "")
        # A link leads to the best checkpoint, which must stay.
        if path and saver.save_last is True and not Path(path).is_symlink():
            trainer.save_checkpoint(path, saver.save_weights_only)


def add_callbacks() -> None:
    if not (models := spt_class("models.semantic", "SemanticSegmentationModule")):
        return

    class AsSptExpects(sys.modules["pytorch_lightning"].Callback):  # type: ignore[misc]
        def on_train_epoch_end(self, trainer: Any, model: Any) -> None:
            gather_metrics(trainer)

        def on_validation_end(self, trainer: Any, model: Any) -> None:
            renew_last_checkpoint(trainer)

    def configure_callbacks(original: Callable[..., Any], model: Any) -> Any:
        # Lightning asks again for each stage, and would log that one replaces the other.
        is_missing = AsSptExpects not in map(type, model.trainer.callbacks)
        return [*original(model), *[AsSptExpects()] * is_missing]

    wrap(models, "configure_callbacks", configure_callbacks)
