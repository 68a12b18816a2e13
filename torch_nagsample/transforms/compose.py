"""Running transforms in turn, fused as far as their declared effects allow."""

import difflib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from torch import Tensor

from .._errors import naming
from ..data.data import Data
from ..data.nag import NAG
from ._check import Setting
from .base import Effects, Pending, Transform, effects_of

# The package's transforms by name, which its __init__ fills in.
_BUILT_IN: dict[str, Callable[..., Any]] = {}
# The arguments that give Superpoint Transformer's behaviour, where our default is another.
_AS_IN_SPT = {"legacy": True, "proportional": False, "model": "ransac"}

_Planned = tuple[Any, Effects | None]


def as_in_spt(kind: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Builds one of our transforms with Superpoint Transformer's defaults."""
    signature = inspect.signature(kind)
    left_open = signature.parameters.keys() - signature.bind_partial(*args, **kwargs).arguments
    return kind(*args, **kwargs, **{k: v for k, v in _AS_IN_SPT.items() if k in left_open})


def _may_overtake(step: Effects, earlier: Effects | None) -> bool:
    """Whether a step that works on a selection can run before one that would end the selection."""
    if step.puts_off is None or earlier is None or earlier.puts_off is not None:
        return False
    return not (step.writes & (earlier.reads | earlier.writes) or step.reads & earlier.writes)


def _plan(steps: Iterable[Any]) -> list[_Planned]:
    """Moves steps ahead where that lets them join a selection, and merges those that offer it."""
    plan: list[_Planned] = []
    for step in steps:
        effects, at = effects_of(step), len(plan)
        while effects and at and _may_overtake(effects, plan[at - 1][1]):
            at -= 1
        if effects and at and plan[at - 1][1] and (merged := plan[at - 1][0]._merged_with(step)):
            plan[at - 1] = merged, merged._effects()
        else:
            plan.insert(at, (step, effects))
    return plan


def _advance(step: Any, data: Any, checked_edges: list[Tensor]) -> Any:
    if isinstance(data, (list, tuple)):
        return [_advance(step, item, checked_edges) for item in data]
    if not isinstance(data, (Pending, Data, NAG)):
        return step(data)
    pending = data if isinstance(data, Pending) else Pending(data, checked_edges)
    step._check_input(pending.kind)
    step._naming_errors(step._advance, pending)
    return pending


def _finish(data: Any) -> Any:
    if isinstance(data, list):
        return [_finish(item) for item in data]
    return data.finish() if isinstance(data, Pending) else data


def _run_on_one_selection(run: list[Any], data: Any, checked_edges: list[Tensor]) -> Any:
    for i, (step, effects) in enumerate(run):
        if effects.puts_off == "gather":
            data = _advance(step, data, checked_edges)
            continue
        # Putting the step off pays if a later one drops rows.
        if isinstance(data, NAG) and any("rows" in later.writes for _, later in run[i + 1 :]):
            data = step._naming_errors(lambda nag: Pending(nag, checked_edges), data)
        if not (isinstance(data, Pending) and step._naming_errors(step._put_off, data)):
            data = step(_finish(data))
    return _finish(data)


def _callables(name: str, steps: Any) -> list[Any]:
    if not isinstance(steps, Iterable):
        raise TypeError(f"{name} must be a list of callables, not {steps!r}")
    steps = list(steps)
    for i, step in enumerate(steps):
        if not callable(step) or isinstance(step, type):
            raise TypeError(f"{name}[{i}] must be a transform, not {step!r}")
    return steps


class Compose(Transform):
    """Runs transforms in turn, and fuses those that can share their work.

    Consecutive samplers work on indices alone, so each attribute is gathered once. Edge features
    are computed only for the edges that remain, and consecutive rotations, scalings and flips
    take one pass. Under one `torch.manual_seed`, the result is exactly that of calling the
    transforms one by one.

    Args:
        transforms: Transforms, or any other callables of one argument.

    Returns:
        A call gives what the last transform returns.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> chain = T.Compose([T.SampleSubNodes(), T.SampleRadiusSubgraphs(r=7, k=4, disjoint=True)])
    >>> chain(nag).num_graphs
    4
    """

    transforms = Setting(_callables)

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def _flattened(self) -> Iterator[Any]:
        for transform in self.transforms:
            yield from transform._flattened() if type(transform) is Compose else [transform]

    def _effects(self) -> None:
        return None

    def __call__(self, data: Any) -> Any:
        checked_edges: list[Tensor] = []
        plan = _plan(self._flattened())
        for puts_off, run in itertools.groupby(
            plan, lambda pair: bool(pair[1] and pair[1].puts_off)
        ):
            if puts_off:
                data = _run_on_one_selection(list(run), data, checked_edges)
                continue
            for step, effects in run:
                data = step(data)
                if effects is None:  # It may have changed the edges in place.
                    checked_edges.clear()
        return data

    @staticmethod
    def from_config(
        entries: Iterable[Mapping[str, Any]], extra: Mapping[str, Callable[..., Any]] | None = None
    ) -> "Compose":
        """Builds a `Compose` from a list in the format of Superpoint Transformer's configurations.

        A list means what it means there, as its numbers were tuned for that. So the defaults are
        `legacy=True`, `proportional=False` and the ground model "ransac", unless an entry says
        otherwise.

        Args:
            entries: For each step, `{"transform": name, "params": {...}, "lparams": [...]}`, with
                its keyword and its positional arguments. Both may be left out.
            extra: Your own transform classes by name. They win over the built-in ones.

        Returns:
            A `Compose` of the steps.

        >>> entries = [{"transform": "RestrictSize", "params": {"num_nodes": 10}}]
        >>> T.Compose.from_config(entries)(ns.example_scene(100)).num_nodes
        10
        """
        known: dict[str, Callable[..., Any]]
        known = {name: functools.partial(as_in_spt, kind) for name, kind in _BUILT_IN.items()}
        known.update(extra or {})
        if isinstance(entries, (str, Mapping)) or not isinstance(entries, Iterable):
            raise TypeError(f"entries must be a list of transforms, not {entries!r}")
        entries = list(entries)
        for i, entry in enumerate(entries):
            if not isinstance(entry, Mapping) or not isinstance(entry.get("transform"), str):
                raise ValueError(f"entries[{i}] must name a 'transform', but is {entry!r}")
            if stray := [key for key in entry if key not in ("transform", "params", "lparams")]:
                raise ValueError(
                    f"entries[{i}] has {stray[0]!r}; arguments go under 'params' or 'lparams'"
                )
        names = dict.fromkeys(entry["transform"] for entry in entries)
        if unknown := [_with_suggestion(name, known) for name in names if name not in known]:
            raise ValueError(f"unknown transforms: {', '.join(unknown)}; pass your own in `extra`")
        built = []
        for i, entry in enumerate(entries):
            with naming(f"entries[{i}], {entry['transform']}"):
                make = known[entry["transform"]]
                built.append(make(*(entry.get("lparams") or ()), **(entry.get("params") or {})))
        return Compose(built)


def _with_suggestion(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f"{name!r} (did you mean {nearest[0]!r}?)" if nearest else repr(name)
