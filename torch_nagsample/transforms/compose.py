"""Running transforms in turn, with one pass over the attributes for a run of like ones."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from torch import Tensor

from .._errors import naming
from ..data._store import kind_by_name
from ..data.data import Data
from ..data.nag import NAG
from .base import Pending, Sampler, Transform
from .cast import NAGCast
from .edges import NAGAddSelfLoops, OnTheFlyHorizontalEdgeFeatures
from .geometry import RandomMove, apply_moves
from .ground import spt_ground_elevation
from .keys import AddKeysTo, NAGAddKeysTo

# The package enters its transforms, by name.
_BUILT_IN: dict[str, Callable[..., Any]] = {}


def _is_plain(transform: Any, base: type[Transform]) -> bool:
    """A subclass that has changed how it is called must be called that way."""
    kind = type(transform)
    return (
        isinstance(transform, base)
        and kind.__call__ is Transform.__call__
        and kind._process is base._process
    )


def _family(transform: Any) -> type[Transform] | None:
    if _is_plain(transform, Sampler) or _is_plain(transform, NAGCast):
        return Sampler
    return RandomMove if _is_plain(transform, RandomMove) else None


def _joins_nodes(transform: Any) -> bool:
    """Whether it only joins columns of nodes, and so leaves the edges alone."""
    inner = transform.transform if type(transform) is NAGAddKeysTo else None
    return (
        isinstance(inner, AddKeysTo)
        and kind_by_name(inner.to) == "node"
        and "edge" not in map(kind_by_name, inner.keys)
    )


class _FeaturesAndLoops(Sampler):
    """Two steps as one, with the first one's name in errors."""

    _drops_rows = False

    def __init__(self, features: OnTheFlyHorizontalEdgeFeatures) -> None:
        self._check_input = features._check_input  # type: ignore[method-assign]
        self._naming_errors = features._naming_errors  # type: ignore[method-assign]
        self.features = features

    def _advance(self, pending: Pending) -> None:
        self.features._advance(pending, with_loops=True)


def _loops_first(transforms: Iterable[Any]) -> list[Any]:
    """Right behind the edge features, the loops need no copy of them."""
    ordered: list[Any] = []
    for transform in transforms:
        at = len(ordered)
        while type(transform) is NAGAddSelfLoops and at and _joins_nodes(ordered[at - 1]):
            at -= 1
        before = ordered[at - 1] if at and type(transform) is NAGAddSelfLoops else None
        if type(before) is OnTheFlyHorizontalEdgeFeatures:
            ordered[at - 1] = _FeaturesAndLoops(before)
        else:
            ordered.insert(at, transform)
    return ordered


def _advance(transform: Sampler, data: Any, checked_edges: list[Tensor]) -> Any:
    if isinstance(data, (list, tuple)):
        return [_advance(transform, item, checked_edges) for item in data]
    if not isinstance(data, (Pending, Data, NAG)):
        return transform(data)
    pending = data if isinstance(data, Pending) else Pending(data, checked_edges)
    transform._check_input(pending.kind)
    transform._naming_errors(transform._advance, pending)
    return pending


def _finish(data: Any) -> Any:
    if isinstance(data, list):
        return [_finish(item) for item in data]
    return data.finish() if isinstance(data, Pending) else data


def _sample(run: list[Any], data: Any, checked_edges: list[Tensor]) -> Any:
    for i, transform in enumerate(run):
        if isinstance(transform, Sampler):
            data = _advance(transform, data, checked_edges)
            continue
        # A cast that only widens waits until the rows are known, and is not spent on the others.
        if isinstance(data, NAG) and any(getattr(t, "_drops_rows", False) for t in run[i + 1 :]):
            data = transform._naming_errors(lambda nag: Pending(nag, checked_edges), data)
        if not (isinstance(data, Pending) and transform._naming_errors(transform._put_off, data)):
            data = transform(_finish(data))
    return _finish(data)


class Compose(Transform):
    """Runs any callables in turn.

    Consecutive sampling transforms work on indices alone: each attribute moves once, and points
    that a later crop discards are never sampled. Edge features are computed for the edges that
    outlive the run, and consecutive random moves take one pass. Under one `torch.manual_seed`, the
    result is exactly that of calling the transforms one by one.

    >>> nag = ns.NAG.from_grid(ns.example_scene(2000), sizes=[2, 8])
    >>> chain = T.Compose([T.SampleSubNodes(), T.SampleRadiusSubgraphs(r=7, k=4, disjoint=True)])
    >>> chain(nag).num_graphs
    4
    """

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        if not isinstance(transforms, Iterable):
            raise TypeError(f"transforms must be a list of callables, not {transforms!r}")
        self.transforms = list(transforms)
        for i, transform in enumerate(self.transforms):
            if not callable(transform) or isinstance(transform, type):
                raise TypeError(f"transforms[{i}] must be a transform, not {transform!r}")

    def _flattened(self) -> Iterator[Any]:
        for transform in self.transforms:
            yield from transform._flattened() if type(transform) is Compose else [transform]

    def __call__(self, data: Any) -> Any:
        checked_edges: list[Tensor] = []
        for family, run in itertools.groupby(_loops_first(self._flattened()), _family):
            if family is Sampler:
                data = _sample(list(run), data, checked_edges)
            elif family is RandomMove and isinstance(data, NAG):
                data = apply_moves(list(run), data)
            else:
                for transform in run:
                    data = transform(data)
                    if type(transform) not in _BUILT_IN.values():  # It may write in place.
                        checked_edges.clear()
        return data

    @staticmethod
    def from_config(
        entries: Iterable[Mapping[str, Any]], extra: Mapping[str, Callable[..., Any]] | None = None
    ) -> "Compose":
        """From `[{"transform": name, "params": {...}, "lparams": [...]}, ...]`, as Superpoint
        Transformer's configurations have it. A name is looked up in `extra` first. As there,
        a `GroundElevation` that names no model is the plane of "ransac".

        >>> entries = [{"transform": "RestrictSize", "params": {"num_nodes": 10}}]
        >>> T.Compose.from_config(entries)(ns.example_scene(100)).num_nodes
        10
        """
        known = {**_BUILT_IN, "GroundElevation": spt_ground_elevation, **(extra or {})}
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
