"""Taking over SPT's lists of transforms. The steps in them stay SPT's own objects, so their
classes, their attributes and the hash of the processed folder do not change."""

import functools
import importlib
import itertools
import warnings
from collections.abc import Callable
from typing import Any

from .. import transforms as ours
from .._bridge.patching import replace_everywhere, wrap
from .._bridge.report import report, share_of_steps
from . import _checkpoints, _memory, _stand_ins
from ._callbacks import add_callbacks
from ._containers import Containers
from ._importing import import_spt
from ._model import Model
from ._preprocessing import preprocess, translate_preprocessing
from ._solver import CUT_PURSUIT, HOW_TO_INSTALL, OURS, Solver
from ._steps import LEFT_TO_SPT, translate
from ._versions import is_as_released, major_version, spt_class
from ._without_gpu import stay_on_the_cpu

_SELECTING = ours.SampleSubNodes, ours.SampleSegments, ours.NAGSelectByKey, ours.BaseSampleSubgraphs


def _ends_in_split(steps: list[Any]) -> bool:
    """Whether the last step that selects nodes makes a batch of disjoint crops."""
    selecting = [step for step in steps if isinstance(step, _SELECTING)]
    return bool(selecting) and getattr(selecting[-1], "disjoint", False)


class _Bridge:
    def __init__(self, src: Any, version: int) -> None:
        self.version, self.containers = version, Containers(src.data)
        self.solver = Solver(has_cut_pursuit=not _stand_ins.replaces_cut_pursuit())
        self.model, self.has_reported = Model(), False

    def fast(self, name: str, steps: Any) -> Any:
        """Our list for SPT's list `name`."""
        if name != "pre_transform":
            return _fast_list("batches")(steps.transforms)
        self.solver.is_in_use = True
        job = "partition" if self.solver.name == OURS else "preprocessing"
        return _fast_list(job)(steps.transforms)

    def remake_lists(self, datamodule: Any) -> None:
        datamodule.pre_transform = self.fast("pre_transform", datamodule.pre_transform)

    def _run_ours(self, steps: list[tuple[Any, Any]], nag: Any) -> Any:
        work = [ours_ for _, ours_ in steps if ours_ is not None]
        if work and self.containers.can_take(nag):
            given = self.containers.ours(nag)
            return self.containers.theirs(
                ours.Compose(work)(given), nag, given, _ends_in_split(work)
            )
        for step, _ in steps if work else []:
            nag = step(nag)
        return nag

    def run(self, steps: list[Any], data: Any) -> Any:
        if isinstance(data, (list, tuple)):
            return [self.run(steps, item) for item in data]
        start = getattr(data, "start_i_level", 0)
        levels = range(start, start + len(getattr(data, "_list", ())))
        pairs = [(s, translate(s, self.version, levels) if levels else LEFT_TO_SPT) for s in steps]
        for is_left, run in itertools.groupby(pairs, lambda pair: pair[1] is LEFT_TO_SPT):
            if is_left:
                data = _plain_list()([step for step, _ in run])(data)
            else:
                data = self._run_ours(list(run), data)
        return data

    def translated(self, steps: Any) -> list[tuple[Any, Any]]:
        if steps.job == "batches":
            return [(s, translate(s, self.version, range(9))) for s in steps.transforms]
        partitions = steps.job == "partition"
        return [(s, translate_preprocessing(s, self.version, partitions)) for s in steps.transforms]

    def report(self, lists: dict[str, Any]) -> None:
        if self.has_reported:
            return
        self.has_reported, lines = True, []
        for name, steps in lists.items():
            left = [step for step, ours_ in self.translated(steps) if ours_ is LEFT_TO_SPT]
            lines.append(share_of_steps(name, len(steps.transforms), left, "SPT"))
        if self.solver.of(lists.get("pre_transform")) == OURS:
            why = "" if self.solver.has_cut_pursuit else ", as cut-pursuit cannot be imported"
            lines.append(f"superpoints: ours{why}; they get a processed folder of their own")
        report(lines)


def _plain_list() -> Any:
    return importlib.import_module("torch_geometric.transforms").Compose


@functools.cache
def _fast_list(its_job: str) -> Any:
    """The class that replaces PyG's Compose in SPT.

    Its job is "batches", "preprocessing", or "partition" for preprocessing with our superpoints.
    """

    class Compose(_plain_list()):  # type: ignore[misc]
        job = its_job

        def __call__(self, data: Any) -> Any:
            if not (bridge := _bridge()):
                return super().__call__(data)
            if self.job == "batches":
                return bridge.run(self.transforms, data)
            return preprocess(bridge.containers, bridge.translated(self), data)

        def __repr__(self) -> str:
            """SPT names its processed folder by a hash of this, and our segments need their own."""
            return str(super().__repr__()) + " by torch_nagsample" * (self.job == "partition")

        def __reduce__(self) -> tuple[Any, ...]:
            return _revived, (self.job,), vars(self)

    return Compose


def _revived(job: str) -> Any:
    """A spawned process has imported SPT afresh, so unpickling a list accelerates that too."""
    if bridge := _bridge():
        bridge.has_reported = True
    return _fast_list(job)([])


class _ImportOfSpt:
    """Unpickling this imports SPT with its stand-ins."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _bridge, ()


def _made(_: Any, make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return make(*arguments)


def _reduce_dataset(original: Callable[..., Any], dataset: Any, protocol: int) -> Any:
    """A spawned worker does not repeat a notebook's `accelerate()`. The dataset's class is the
    first of SPT that it meets, and a plain import of that would miss the compiled packages."""
    make, arguments, *state = original(dataset, protocol)
    return _made, (_ImportOfSpt(), make, arguments), *state


def _refuse_lost_lists(src: Any, settings: Any, made: dict[str, Any]) -> None:
    """SPT only logs a list that it cannot build, and would go on without it."""
    for key in settings:
        name = key.replace("transforms", "transform")
        if "transform" in key and name not in made and settings[key] is not None:
            try:
                src.transforms.instantiate_transforms(settings[key])
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise RuntimeError(f"SPT cannot build its list {name}. {cause}") from error


def _making_fast_lists(src: Any, bridge: _Bridge) -> Callable[..., Any]:
    original = src.transforms.instantiate_datamodule_transforms

    @functools.wraps(original)
    def instantiate(transform_options: Any, *others: Any, **options: Any) -> Any:
        made = original(transform_options, *others, **options)
        _refuse_lost_lists(src, transform_options, made)
        fast = {
            name: bridge.fast(name, steps)
            for name, steps in made.items()
            if type(steps) is _plain_list()
        }
        bridge.report(fast)
        return made | fast

    return instantiate


def _turn_down(src: Any) -> None:
    unknown = (
        "torch_nagsample knows Superpoint Transformer 2.1, 2.2 and 3.0, but not the one in "
        f"{getattr(src, '__file__', 'src')} (version {getattr(src, '__version__', 'unknown')})"
    )
    # Nothing would keep our segments out of the folder for cut-pursuit's.
    if _stand_ins.replaces_cut_pursuit():
        raise RuntimeError(f"{unknown}, which needs cut-pursuit. To build it: {HOW_TO_INSTALL}")
    warnings.warn(f"{unknown}, which runs unchanged", stacklevel=5)


@functools.cache
def _take_over(src: Any) -> _Bridge | None:
    _stand_ins.supply_frnn()
    if (version := major_version(src)) is None:
        _turn_down(src)
        return None
    bridge, make_lists = _Bridge(src, version), src.transforms.instantiate_datamodule_transforms
    replace_everywhere("src", make_lists, _making_fast_lists(src, bridge))
    if is_as_released(read := src.utils.load_csr_to_dense):
        replace_everywhere("src", read, _memory.reading_histograms(read, widens=version == 2))
    if is_as_released(batch := src.data.Batch.from_data_list.__func__):
        src.data.Batch.from_data_list = _memory.batching(batch)
    stay_on_the_cpu()
    add_callbacks()
    if datasets := spt_class("datasets", "BaseDataset"):
        wrap(datasets, "__reduce_ex__", _reduce_dataset)
    bridge.solver.keep_folders_apart()
    _checkpoints.take_over(bridge.solver, bridge.remake_lists)
    return bridge


def _bridge() -> _Bridge | None:
    return _take_over(import_spt())


def accelerate(partition: bool | None = None, model: bool | None = None) -> bool:
    """Makes Superpoint Transformer prepare its data and run its model with this library.

    Call it before `import src`. It then also stands in for the compiled packages that are missing,
    and adapts SPT to newer libraries. From then on, checkpoints that you name are loaded in full,
    so use only those that you trust.

    Args:
        partition: Whether our superpoints replace cut-pursuit's. They get a processed folder of
            their own. By default, a checkpoint keeps those that it was trained on, and a new model
            gets cut-pursuit's if that is installed.
        model: Whether the model's layers run on the fused operators. They do until a call passes
            False. Checkpoints are the same either way.

    Returns:
        True, or False with a warning for an unknown version, which then runs unchanged.

    >>> from torch_nagsample.spt import accelerate
    >>> accelerate(partition=True)  # doctest: +SKIP
    """
    if (bridge := _bridge()) and partition is not None:
        bridge.solver.ask_for(OURS if partition else CUT_PURSUIT)
    if bridge and model is not None:
        bridge.model.is_on = model
    return bridge is not None
