"""Keeping the processes of a distributed training in step."""

import sys
from collections.abc import Callable
from typing import Any

from ._patching import spt_class, wrap


def gather_metrics_together() -> None:
    """At the end of an epoch, Lightning's progress bar gathers the metrics in the first process
    alone. The others go on to gather SPT's confusion matrix, and each waits for the other for good.
    So all of them gather the metrics first.
    """
    if not (models := spt_class("models.semantic", "SemanticSegmentationModule")):
        return

    class GatherMetrics(sys.modules["pytorch_lightning"].Callback):  # type: ignore[misc]
        def on_train_epoch_end(self, trainer: Any, model: Any) -> None:
            _ = trainer.progress_bar_metrics

    def configure_callbacks(original: Callable[..., Any], model: Any) -> Any:
        return [*original(model), *[GatherMetrics()] * (model.trainer.world_size > 1)]

    wrap(models, "configure_callbacks", configure_callbacks)
