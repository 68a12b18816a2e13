"""Taking over SPT's lists of transforms. The steps in them stay SPT's own objects, so their
classes, their attributes and the hash of the processed folder do not change."""

import functools
import importlib
import itertools
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .. import transforms as ours
from . import _memory
from ._containers import Containers
from ._steps import LEFT_TO_SPT, translate
from ._versions import is_as_released, major_version

_SELECTING = ours.SampleSubNodes, ours.SampleSegments, ours.NAGSelectByKey, ours.BaseSampleSubgraphs


def _ends_in_split(steps: list[Any]) -> bool:
    selecting = [step for step in steps if isinstance(step, _SELECTING)]
    return bool(selecting) and getattr(selecting[-1], "disjoint", False)


class _Bridge:
    def __init__(self, src: Any, version: int) -> None:
        self.version, self.containers = version, Containers(src.data)
        self.has_reported = False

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

    def report(self, lists: dict[str, Any]) -> None:
        if self.has_reported:
            return
        self.has_reported, lines = True, []
        for name, steps in lists.items():
            left = [
                s for s in steps.transforms if translate(s, self.version, range(9)) is LEFT_TO_SPT
            ]
            count, names = (
                len(steps.transforms),
                dict.fromkeys(type(step).__name__ for step in left),
            )
            kept = f"; SPT keeps {', '.join(names)}" if left else ""
            lines.append(f"  {name}: {count - len(left)} of {count} steps{kept}")
        print("torch_nagsample takes over", *lines, sep="\n", file=sys.stderr)


def _plain_list() -> Any:
    return importlib.import_module("torch_geometric.transforms").Compose


@functools.cache
def _fast_list() -> Any:
    class Compose(_plain_list()):  # type: ignore[misc]
        def __call__(self, data: Any) -> Any:
            bridge = _bridge()
            return bridge.run(self.transforms, data) if bridge else super().__call__(data)

        def __reduce__(self) -> tuple[Any, ...]:
            return _revived, (), vars(self)

    return Compose


def _revived() -> Any:
    """A spawned process has imported SPT afresh, so unpickling a list accelerates that too."""
    if bridge := _bridge():
        bridge.has_reported = True
    return _fast_list()([])


def _replace_everywhere(original: Any, replacement: Any) -> None:
    """SPT's modules, and its users' scripts, import functions by name."""
    own_name: str = original.__name__
    for name, module in list(sys.modules.items()):
        is_users = name == "__main__" or name.partition(".")[0] == "src"
        if is_users and getattr(module, "__dict__", {}).get(own_name) is original:
            setattr(module, own_name, replacement)


def _making_fast_lists(original: Callable[..., Any], bridge: _Bridge) -> Callable[..., Any]:
    @functools.wraps(original)
    def instantiate(*arguments: Any, **options: Any) -> Any:
        made = original(*arguments, **options)
        # Preprocessing stays SPT's, as its results are kept under a hash that could not tell.
        fast = {
            name: _fast_list()(steps.transforms)
            for name, steps in made.items()
            if name != "pre_transform" and type(steps) is _plain_list()
        }
        bridge.report(fast)
        return made | fast

    return instantiate


@functools.cache
def _bridge() -> _Bridge | None:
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


def accelerate() -> bool:
    """Makes Superpoint Transformer's lists of transforms, loading and batching run on this library.

    Call it after `import src`, and before the datamodule is built. It gives False, with a warning,
    for a version that it does not know. Calling it again changes nothing.

    >>> import src, torch_nagsample.spt
    >>> torch_nagsample.spt.accelerate()
    """
    if "src" not in sys.modules:
        raise RuntimeError("accelerate() needs Superpoint Transformer: `import src` before it")
    return _bridge() is not None
