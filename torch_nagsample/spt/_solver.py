"""Which solver makes the superpoints: cut-pursuit or ours. A model knows only one's segments."""

from collections.abc import Mapping
from typing import Any

from .._bridge.report import say
from ._preprocessing import is_partition, translate_preprocessing
from ._steps import LEFT_TO_SPT
from ._versions import spt_class

CUT_PURSUIT, OURS = "cut-pursuit", "torch_nagsample"
# The entry of a checkpoint that names the solver. It is None for a model that used neither.
RECORD = "superpoint_solver"
HOW_TO_INSTALL = (
    "pip install --no-build-isolation --no-binary pycut-pursuit,pygrid-graph "
    "pycut-pursuit pygrid-graph"
)
_HOW_TO_ASK = {
    OURS: "pass --partition to the launcher, or call accelerate(partition=True)",
    CUT_PURSUIT: "pass --no-partition to the launcher, or call accelerate(partition=False)",
}


def _trained_with(checkpoint: Mapping[str, Any]) -> str | None:
    """A checkpoint without a record comes from stock SPT, which stores its list of steps."""
    if RECORD in checkpoint:
        return checkpoint[RECORD]
    steps = checkpoint.get("datamodule_hyper_parameters", {}).get("pre_transform")
    return CUT_PURSUIT if steps is None or "CutPursuitPartition" in str(steps) else None


class Solver:
    """The choice for this process. The user's word comes first, and then a checkpoint's."""

    def __init__(self, has_cut_pursuit: bool) -> None:
        self.has_cut_pursuit = has_cut_pursuit
        self.name = CUT_PURSUIT if has_cut_pursuit else OURS
        self.was_asked_for = self.is_in_use = False

    def ask_for(self, name: str) -> None:
        if name == CUT_PURSUIT and not self.has_cut_pursuit:
            raise RuntimeError(f"cut-pursuit cannot be imported. To build it: {HOW_TO_INSTALL}")
        self.name, self.was_asked_for = name, True

    def follow(self, checkpoint: Mapping[str, Any], can_remake_lists: bool = False) -> bool:
        """Changes to the solver that a model was trained with. Returns whether it changed."""
        trained = _trained_with(checkpoint)
        if trained in (None, self.name) or self.was_asked_for:
            return False
        problem = f"this checkpoint was trained on the superpoints of {trained}"
        otherwise = f"To use those of {self.name}, on which it may score lower, "
        otherwise += _HOW_TO_ASK[self.name]
        if trained == CUT_PURSUIT and not self.has_cut_pursuit:
            raise RuntimeError(
                f"{problem}, which cannot be imported. To build it: {HOW_TO_INSTALL}\n{otherwise}"
            )
        if self.is_in_use and not can_remake_lists:
            raise RuntimeError(
                f"{problem}, but the transforms were built for {self.name}. Load it before "
                f"building them, or {_HOW_TO_ASK[str(trained)]}.\n{otherwise}"
            )
        say(f"uses the superpoints of {trained}, on which this checkpoint was trained")
        self.name = str(trained)
        return True

    def of(self, pre_transform: Any) -> str | None:
        """The solver that a list of preprocessing steps runs, if any."""
        steps = list(filter(is_partition, getattr(pre_transform, "transforms", [pre_transform])))
        if not steps:
            return None
        is_replaced = getattr(pre_transform, "job", None) == "partition" and any(
            translate_preprocessing(step, 3, True) is not LEFT_TO_SPT for step in steps
        )
        return OURS if is_replaced or not self.has_cut_pursuit else CUT_PURSUIT

    def keep_folders_apart(self) -> None:
        """SPT names a processed folder by a hash of its list, and our lists print differently.

        This covers the rest: a `custom_hash`, and a list that the user built by hand.
        """
        if not (datasets := spt_class("datasets", "BaseDataset")):
            return
        stock = datasets.pre_transform_hash.fget

        def pre_transform_hash(dataset: Any) -> str:
            steps = dataset.pre_transform
            is_apart = dataset.custom_hash is None and getattr(steps, "job", None) == "partition"
            is_stock = is_apart or self.of(steps) != OURS
            return stock(dataset) if is_stock else f"{stock(dataset)}_{OURS}"

        datasets.pre_transform_hash = property(pre_transform_hash)
