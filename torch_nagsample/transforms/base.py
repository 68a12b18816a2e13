"""The base classes of all transforms."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from .._errors import BAD_INPUT, named, naming
from .._selection._index import addressed, as_index, checked_level
from .._selection._level import Table
from .._selection._selection import Selection
from ..data._lazy import LazyLevels
from ..data._pyg import is_pyg, through
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ._check import Setting
from ._levels import per_level

_PACKAGE = __name__.partition(".")[0] + "."
_TRANSFORMS = _PACKAGE + "transforms."
NODES, EDGES = frozenset(["node"]), frozenset(["edge"])
EVERYTHING = frozenset(["node", "edge", "global", "rows", "random"])


class Effects(NamedTuple):
    """What a step declares about itself, so that `Compose` can reorder and fuse steps.

    Attributes:
        reads, writes: Any of "node", "edge" and "global" for the attributes of that kind, "rows"
            for which nodes and edges are kept, and "random" for the random generator.
        puts_off: "gather" if the step has `_advance`, which works on a `Pending` selection and
            leaves the rows to be gathered later. "itself" if it has `_put_off`, which tries to
            postpone the whole step until then.
    """

    reads: frozenset[str] = EVERYTHING
    writes: frozenset[str] = EVERYTHING
    puts_off: str | None = None


class Transform:
    """The base class of transforms, which make a new `Data` or `NAG` from another.

    A subclass sets `_IN_TYPE` to `Data` or `NAG`, and defines `_process`, which must not change
    its input. Settings are attributes with the names of the constructor's arguments. They are
    read at each call, so a schedule may change them.

    >>> class Halve(T.Transform):
    ...     _IN_TYPE = ns.Data
    ...     def _process(self, data):
    ...         data = data.clone()
    ...         data.x /= 2
    ...         return data
    >>> Halve()(ns.Data(x=torch.ones(2))).x
    tensor([0.5000, 0.5000])
    """

    _IN_TYPE: ClassVar[type] = Data
    _EFFECTS: ClassVar[Effects] = Effects()
    _DECLARED_SETTINGS: ClassVar[dict[str, Setting[Any]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        """Moves the settings that the class declares into `_DECLARED_SETTINGS`."""
        super().__init_subclass__(**options)
        own = {name: value for name, value in vars(cls).items() if isinstance(value, Setting)}
        for name, setting in own.items():
            delattr(cls, name)
            if setting.in_old_pickles is not None:
                setattr(cls, name, setting.in_old_pickles)
        for base in cls.__bases__:
            if issubclass(base, Transform):
                own = base._DECLARED_SETTINGS | own
        cls._DECLARED_SETTINGS = own

    def __setattr__(self, name: str, value: Any) -> None:
        setting = self._DECLARED_SETTINGS.get(name)
        # Subclasses from elsewhere may have attributes of their own.
        if not setting and name[:1] != "_" and type(self).__module__.startswith(_TRANSFORMS):
            raise AttributeError(
                f"{type(self).__name__} has no setting {name!r}; "
                f"its settings are {sorted(self._DECLARED_SETTINGS)}"
            )
        super().__setattr__(name, setting.check(name, value) if setting else value)

    def _process(self, data: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _process")

    def _effects(self) -> Effects | None:
        """What the step does with its present settings, or None if it may do anything."""
        return self._EFFECTS

    def _merged_with(self, following: "Transform") -> "Transform | None":
        """One step that does the work of this and the following one faster, if there is one."""
        return None

    def _check_input(self, kind: type) -> None:
        if not issubclass(kind, (Data, self._IN_TYPE)):
            raise TypeError(
                f"{type(self).__name__} takes a {self._IN_TYPE.__name__} or a list of them, "
                f"not {kind.__name__}"
            )

    def _naming_errors(self, work: Callable[[Any], Any], data: Any) -> Any:
        """Puts the step's name before its errors. A user's own errors stay as they are."""
        try:
            return work(data)
        except BAD_INPUT as error:
            if not type(self).__module__.startswith(_PACKAGE):
                raise
            raise named(type(self).__name__.lstrip("_"), error) from None

    def __call__(self, data: Any) -> Any:
        """Applies the transform.

        Args:
            data: An object of `_IN_TYPE`, a batch of them, a PyG `Data` or `Batch`, or a list of
                any of these. A transform of NAGs treats a `Data` as a NAG of one level.

        Returns:
            The result, or a list of results. A PyG object comes back in its own class.

        >>> [part.num_nodes for part in T.RestrictSize(2)([ns.Data(pos=torch.eye(3))] * 2)]
        [2, 2]
        """
        if type(data) is self._IN_TYPE:
            return self._naming_errors(self._process, data)
        if isinstance(data, (list, tuple)):
            return [self(item) for item in data]
        if is_pyg(data):
            return through(self, data)
        self._check_input(type(data))
        if isinstance(data, self._IN_TYPE):
            return self._naming_errors(self._process, data)
        out = self._naming_errors(self._process, wrap_levels([data], 0))
        return out[0] if isinstance(out, NAG) and len(out) == 1 else out

    def __repr__(self) -> str:
        settings = [f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_"]
        return f"{type(self).__name__}({', '.join(settings)})"


def effects_of(step: Any) -> Effects | None:
    """What `step` declares. It is None for a plain callable, and for a user's subclass that
    overrides how the step is run, as that may do anything, even write in place."""
    if not isinstance(step, Transform):
        return None
    kind: Any = type(step)
    if not kind.__module__.startswith(_PACKAGE):
        ours: Any = next(base for base in kind.__mro__ if base.__module__.startswith(_PACKAGE))
        if kind.__call__ is not ours.__call__ or kind._process is not ours._process:
            return None
    return step._effects()


class Pending(LazyLevels):
    """A `Data` or a `NAG` whose rows have been chosen, but not yet gathered."""

    def __init__(self, data: Data | NAG, checked_edges: list[Tensor] | None = None) -> None:
        self.kind = type(data)
        # Edge lists that a kernel made, and that so need no range check, for which a GPU would
        # wait. All selections in one call of Compose share this list.
        self.checked_edges = [] if checked_edges is None else checked_edges
        # For a level's position: a function that computes edge_attr for the remaining edges (all,
        # if it is given None), followed by a given number of zero rows.
        self.edge_makers: dict[int, Callable[[Tensor | None, int], Tensor]] = {}
        # A step that was put off. It is applied to each level once its rows are gathered.
        self.row_step: Callable[[int, Data], Data] | None = None
        if isinstance(data, NAG):
            super().__init__(list(data), data.start_i_level)
        else:
            super().__init__([data], 0)

    def make_edges(self, position: int, padding: int = 0) -> None:
        if make := self.edge_makers.pop(position, None):
            level = self.selection.levels[position]
            level.edges = Table({"edge_attr": make(level.edges.idx, padding)}, {}, None)

    def close_level(self, position: int) -> Any:
        self.make_edges(position)
        data = super().close_level(position)
        return self.row_step(position, data) if self.row_step else data

    def finish(self) -> Data | NAG:
        levels = self.close()
        self.checked_edges += [
            level.edge_index for level in self.selection.levels if level.has_checked_parents
        ]
        return (
            levels[0] if issubclass(self.kind, Data) else wrap_levels(levels, self.selection.start)
        )


class Sampler(Transform):
    """The base class of transforms that keep some of the nodes.

    A subclass defines `choose`, and may set `i_level`, the level to choose from. It then takes a
    `Data`, a NAG, a batch or a PyG graph, and keeps the edges and the other levels consistent.
    `Compose` runs consecutive samplers on indices alone, and gathers the attributes once.

    >>> class AboveGround(T.Sampler):
    ...     def choose(self, data):
    ...         return data.pos[:, 2] > 0.2
    >>> AboveGround()(ns.Data(pos=torch.eye(3))).pos
    tensor([[0., 0., 1.]])
    """

    _IN_TYPE: ClassVar[type] = NAG
    _EFFECTS = Effects(puts_off="gather")
    i_level: int | None = 0

    def choose(self, data: Data) -> Any:
        """Chooses the nodes to keep.

        Args:
            data: The level `i_level`. In a batch it holds the nodes of all items.

        Returns:
            Anything that `Data.select` takes, such as `[kept]` indices or a `[nodes]` mask.
        """
        raise NotImplementedError(f"{type(self).__name__} must define choose")

    def _advance(self, pending: Pending) -> None:
        if self.i_level is None:
            return
        position = pending.selection.position(self.i_level, "i_level")
        data = pending.close_level(position)
        idx = as_index(self.choose(data), data.num_nodes, data.device)
        pending.selection.select(position, idx, ascending=False)

    def _process(self, data: Data | NAG) -> Data | NAG:
        pending = Pending(data)
        self._advance(pending)
        return pending.finish()


class IndexSampler(Sampler):
    """A sampler that works on the selection itself, and so gathers only what it reads."""

    _IN_TYPE: ClassVar[type] = Data

    def _sample(self, selection: Selection) -> None:
        raise NotImplementedError

    def _advance(self, pending: Pending) -> None:
        self._sample(pending.selection)


class LevelWise(Transform):
    """A transform of some levels of a NAG, whose settings may differ between levels."""

    _IN_TYPE: ClassVar[type] = NAG
    level = Setting(lambda _, level: checked_level(level))

    def _each_level(self, present: range, **settings: Any) -> list[tuple[Any, ...]]:
        """`(position, setting, ...)` for each level that `level` addresses, lowest first."""
        levels = addressed(str(self.level), present.start, present.stop)
        columns = [per_level(name, value, levels) for name, value in settings.items()]
        return list(zip((i - present.start for i in levels), *columns))


class OnEachLevel(LevelWise):
    """Applies the `Data` transform that follows it among a class's bases to levels of a NAG."""

    def _listed_by_level(self) -> dict[str, list[Any]]:
        """The settings that have an entry for each level."""
        return {}

    def _process(self, nag: Any) -> Any:
        levels, listed = list(nag), self._listed_by_level()
        for i, *values in self._each_level(nag.level_range, **listed):
            step = self
            if listed:
                step = copy.copy(self)
                vars(step).update(zip(listed, values))
            with naming(f"level {nag.start_i_level + i}"):
                levels[i] = super(OnEachLevel, step)._process(levels[i])
        return wrap_levels(levels, nag.start_i_level)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Before 0.4 the settings were those of an inner transform, or of one for each level.
        if listed := vars(self).pop("_listed", None):
            inner = vars(self).pop("transform")
            for step in inner if isinstance(inner, list) else [inner]:
                vars(self).update(vars(step))
            if isinstance(inner, list):
                vars(self)[listed] = [getattr(step, listed) for step in inner]
