"""Taking over SPT's lists of transforms. The steps in them stay SPT's own objects, so their
classes, their attributes and the hash of the processed folder do not change."""

import functools
import importlib.util
import itertools
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .. import transforms as ours
from .._bridge.report import report, share_of_steps
from . import _frnn, _memory
from ._containers import Containers
from ._preprocessing import preprocess, translate_preprocessing
from ._steps import LEFT_TO_SPT, translate
from ._versions import is_as_released, major_version

_SELECTING = ours.SampleSubNodes, ours.SampleSegments, ours.NAGSelectByKey, ours.BaseSampleSubgraphs


def _ends_in_split(steps: list[Any]) -> bool:
    """Whether the last step that selects nodes makes a batch of disjoint crops."""
    selecting = [step for step in steps if isinstance(step, _SELECTING)]
    return bool(selecting) and getattr(selecting[-1], "disjoint", False)


class _Bridge:
    def __init__(self, src: Any, version: int) -> None:
        self.version, self.containers = version, Containers(src.data)
        self.has_reported = self.partitions = False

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


def _replace_everywhere(original: Any, replacement: Any) -> None:
    """Replaces a function in SPT's modules and the main script, which import it by name."""
    own_name: str = original.__name__
    for name, module in list(sys.modules.items()):
        is_users = name == "__main__" or name.partition(".")[0] == "src"
        if is_users and getattr(module, "__dict__", {}).get(own_name) is original:
            setattr(module, own_name, replacement)


def _making_fast_lists(original: Callable[..., Any], bridge: _Bridge) -> Callable[..., Any]:
    @functools.wraps(original)
    def instantiate(*arguments: Any, **options: Any) -> Any:
        made = original(*arguments, **options)
        jobs = {"pre_transform": "partition" if bridge.partitions else "preprocessing"}
        fast = {
            name: _fast_list(jobs.get(name, "batches"))(steps.transforms)
            for name, steps in made.items()
            if type(steps) is _plain_list()
        }
        bridge.report(fast)
        return made | fast

    return instantiate


@functools.cache
def _bridge() -> _Bridge | None:
    _frnn.stand_in()
    src = importlib.import_module("src")
    if (version := major_version(src)) is None:
        stated = getattr(src, "__version__", "unknown")
        warnings.warn(
            "torch_nagsample knows Superpoint Transformer 2.1, 2.2 and 3.0, but not the one in "
            f"{getattr(src, '__file__', 'src')} (version {stated}), "
            "which runs unchanged",
            stacklevel=3,
        )
        return None
    bridge, make_lists = _Bridge(src, version), src.transforms.instantiate_datamodule_transforms
    _replace_everywhere(make_lists, _making_fast_lists(make_lists, bridge))
    if is_as_released(read := src.utils.load_csr_to_dense):
        _replace_everywhere(read, _memory.reading_histograms(read, widens=version == 2))
    if is_as_released(batch := src.data.Batch.from_data_list.__func__):
        src.data.Batch.from_data_list = _memory.batching(batch)
    return bridge


def accelerate(partition: bool = False) -> bool:
    """Makes Superpoint Transformer preprocess, load, batch and transform data with this library.

    Call it before the datamodule is built. Where FRNN is missing, call it before `import src`.

    Args:
        partition: Whether our superpoints replace cut-pursuit's. They get a processed folder of
            their own.

    Returns:
        True, or False with a warning for an unknown version, which then runs unchanged.

    >>> from torch_nagsample.spt import accelerate
    >>> accelerate(partition=True)  # doctest: +SKIP
    """
    if "src" not in sys.modules and importlib.util.find_spec("src") is None:
        raise RuntimeError("accelerate() needs Superpoint Transformer, but cannot `import src`")
    if bridge := _bridge():
        bridge.partitions |= partition
    return bridge is not None
