"""The bases of all transforms."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from torch import Tensor

from .._errors import BAD_INPUT, named, naming
from .._selection._index import addressed, as_index, checked_level
from .._selection._level import Table
from .._selection._selection import Selection
from ..data._lazy import LazyLevels
from ..data._pyg import is_pyg, through
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ._levels import per_level


class Transform:
    """Takes a `Data` or a `NAG`, or a list of them, and gives a new one.

    A subclass sets `_IN_TYPE` and defines `_process`, which must not change its input. One that
    takes a NAG is also given a `Data` as a one-level NAG, and either kind takes a PyG `Data`.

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

    def _process(self, data: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _process")

    def _check_input(self, kind: type) -> None:
        if not issubclass(kind, (Data, self._IN_TYPE)):
            raise TypeError(
                f"{type(self).__name__} takes a {self._IN_TYPE.__name__} or a list of them, "
                f"not {kind.__name__}"
            )

    def _naming_errors(self, work: Callable[[Any], Any], data: Any) -> Any:
        """The errors of a user's own transform stay as they are, with their tracebacks."""
        try:
            return work(data)
        except BAD_INPUT as error:
            if type(self).__module__.partition(".")[0] != __name__.partition(".")[0]:
                raise
            raise named(type(self).__name__.lstrip("_"), error) from None

    def __call__(self, data: Any) -> Any:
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


class Pending(LazyLevels):
    """A `Data` or a `NAG` between two sampling transforms."""

    def __init__(self, data: Data | NAG, checked_edges: list[Tensor] | None = None) -> None:
        self.kind = type(data)
        # The edge lists that selections have made, for whose check a GPU need not wait again.
        # The selections of one call of Compose share them.
        self.checked_edges = [] if checked_edges is None else checked_edges
        # By position: what computes edge_attr for the edges that are left (all, if None), and
        # appends so many rows of zeros.
        self.edge_makers: dict[int, Callable[[Tensor | None, int], Tensor]] = {}
        # What is yet to be done to each level's rows, and can wait as it treats each by itself.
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
    """The base of transforms that keep some nodes. `Compose` runs several before rows move.

    A subclass defines `choose`, and may set `i_level`. It then takes a `Data`, a NAG, a batch or a
    PyG graph, and keeps edges, links and the other levels in step.

    >>> class AboveGround(T.Sampler):
    ...     def choose(self, data):
    ...         return data.pos[:, 2] > 0.2
    >>> AboveGround()(ns.Data(pos=torch.eye(3))).pos
    tensor([[0., 0., 1.]])
    """

    _IN_TYPE: ClassVar[type] = NAG
    _drops_rows: ClassVar[bool] = True
    i_level: int | None = 0

    def choose(self, data: Data) -> Any:
        """The nodes of `data`, the level `i_level`, to keep: anything that `select` takes."""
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
    """Works on the selection itself, and so moves no attribute that it does not read."""

    _IN_TYPE: ClassVar[type] = Data

    def _sample(self, selection: Selection) -> None:
        raise NotImplementedError

    def _advance(self, pending: Pending) -> None:
        self._sample(pending.selection)


class LevelWise(Transform):
    """Addresses some levels of a NAG, with settings that may differ from one to the next."""

    _IN_TYPE: ClassVar[type] = NAG

    def __init__(self, level: int | str) -> None:
        self.level = checked_level(level)

    def _each_level(self, present: range, **settings: Any) -> list[tuple[Any, ...]]:
        """`(position, setting, ...)` for each level addressed, lowest first."""
        levels = addressed(str(self.level), present.start, present.stop)
        columns = [per_level(name, value, levels) for name, value in settings.items()]
        return list(zip((i - present.start for i in levels), *columns))


class OnEachLevel(LevelWise):
    """Applies a `Data` transform to some levels of a NAG: one for all, or one for each."""

    def __init__(
        self, level: int | str, transform: Transform | Sequence[Transform], listed: str = "keys"
    ) -> None:
        super().__init__(level)
        self.transform = transform
        self._listed = listed

    def _process(self, nag: NAG) -> NAG:
        levels = list(nag)
        for i, transform in self._each_level(nag.level_range, **{self._listed: self.transform}):
            with naming(f"level {nag.start_i_level + i}"):
                levels[i] = transform._process(levels[i])
        return wrap_levels(levels, nag.start_i_level)
