"""Attributes with their kinds and roles: the part of `Data` that the algorithms work on."""

import copy
import functools
import operator
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import torch
from torch import Tensor

from .._errors import naming
from .._selection import _roles
from .._selection._index import check_indices, holds_integers
from ._movable import Movable, map_tensors, same
from ._upgrades import PICKLE_FORMAT, pickle_format, state_guessed_roles
from .csr import _CSR, Cluster, InstanceData

if TYPE_CHECKING:
    from typing_extensions import Self

Kind = Literal["node", "edge", "global"]

_NONE_WHEN_ABSENT = frozenset(
    ["pos", "x", "y", "rgb", "batch", "obj", "sub", "super_index", "edge_index", "edge_attr"]
)


@functools.lru_cache(4096)
def kind_by_name(key: str) -> Kind | None:
    return cast(Kind, _roles.named_kind(key)) or None


def rows_of(value: Any) -> int | None:
    if isinstance(value, Tensor):
        shape = value.shape
        return shape[0] if shape else None
    return len(value) if isinstance(value, _CSR) else None


def _length(value: Any) -> int | None:
    """The rows of a value that is being set. An array has them too, as it may become a tensor."""
    return len(value) if isinstance(value, np.ndarray) and value.ndim else rows_of(value)


@functools.lru_cache(4096)
def _role_of_type(key: str, dtype: torch.dtype, shape: tuple[int, ...]) -> str:
    return _roles.default_role(key, torch.empty(shape, dtype=dtype, device="meta"))


def default_role(key: str, value: Any) -> str:
    if not isinstance(value, Tensor):
        return "category" if isinstance(value, _CSR) else "record"
    # A role depends only on whether a matrix has two rows, and several columns.
    shape = value.shape
    alike = (1 + (shape[0] == 2), 1 + (shape[1] > 1)) if len(shape) == 2 else (1,) * len(shape)
    return _role_of_type(key, value.dtype, alike)


_may_refer = functools.lru_cache(4096)(_roles.names_nodes)


def can_refer(value: Any) -> bool:
    return isinstance(value, Tensor) and holds_integers(value) and value.dim() > 0


def _kind_without_lengths(key: str, value: Any) -> Kind | None:
    is_tuples = _may_refer(key) and isinstance(value, Tensor) and _roles.lists_tuples(key, value)
    return "global" if is_tuples else kind_by_name(key)


class Store(Movable):
    _values: dict[str, Any]
    _kinds: dict[str, Kind]
    _roles: dict[str, str]  # Only the stated roles.
    _num_nodes: int | None

    def __init__(self, **attributes: Any) -> None:
        self.__dict__.update(
            _values={}, _kinds={}, _roles={}, _num_nodes=None, _pickle_format=PICKLE_FORMAT
        )
        if attributes:
            self._fill(attributes, {})

    @staticmethod
    def _new_data() -> Any:
        """An empty `Data`."""
        raise NotImplementedError

    @staticmethod
    def _new_batch() -> Any:
        """A `Batch` whose state is yet to be given."""
        raise NotImplementedError

    def _fill(self, attributes: Mapping[str, Any], kinds: Mapping[str, Kind]) -> None:
        """Sets all the attributes at once. A kind that `kinds` lacks may depend on any of them."""
        self.num_nodes = attributes.get("num_nodes")
        values = {k: v for k, v in attributes.items() if v is not None and k != "num_nodes"}
        known = {key: kinds.get(key) or _kind_without_lengths(key, values[key]) for key in values}
        nodes = self._count([key for key in values if known[key] in (None, "node")], values)
        for key, value in values.items():
            self._put(key, value, known[key] or ("node" if _length(value) == nodes else "global"))
        self._move_to_tuples([key for key in values if key not in kinds])

    def _move_to_tuples(self, keys: list[str]) -> None:
        """Makes global those of `keys` that describe a list of tuples, as face_area does face."""
        for described in self._tuples(keys).values():
            self._kinds.update(dict.fromkeys(described, "global"))

    def _references(self, kind: Kind) -> list[str]:
        """The attributes of this kind that hold numbers of the level's own nodes."""
        stated = self._roles
        return [
            key
            for key, its_kind in self._kinds.items()
            if its_kind == kind
            and (key in stated or _may_refer(key))
            and self._role(key) == "reference"
        ]

    def _tuples(self, among: list[str] | None = None) -> dict[str, list[str]]:
        """The globals that list tuples of nodes, each with the attributes that describe its tuples.
        Those are sought among the globals, unless `among` names others."""
        if not (lists := self._references("global")):
            return {}
        others = {
            key: self._values[key]
            for key in (self._keys_of("global") if among is None else among)
            if isinstance(self._values[key], Tensor) and self._role(key) != "reference"
        }
        return _roles.match_tuples({key: self._values[key] for key in lists}, others)

    def _tuple_keys(self) -> list[str]:
        return [key for tuples, described in self._tuples().items() for key in (tuples, *described)]

    def _count(self, keys: list[str], values: Mapping[str, Any]) -> int:
        if self._num_nodes is not None:
            return self._num_nodes
        for key in _roles.counting_order(keys):
            if (rows := _length(values[key])) is not None:
                return rows
        return 0

    def _infer_kind(self, key: str, value: Any) -> Kind:
        rows, old = _length(value), self._values.get(key)
        # Replacing an attribute keeps its kind, as the others may not have been replaced yet.
        if rows is not None and _length(old) is not None:
            same_shape = getattr(old, "shape", None) == getattr(value, "shape", None)
            if self._kinds[key] != "global" or same_shape:
                return self._kinds[key]
        if named := _kind_without_lengths(key, value):
            return named
        is_first = self._num_nodes is None and "node" not in self._kinds.values()
        return "node" if rows is not None and (is_first or rows == self.num_nodes) else "global"

    def set(self, key: str, value: Any, kind: Kind | None = None, role: str | None = None) -> None:
        """Sets an attribute, and may state its kind and its role.

        Args:
            key: The attribute's name.
            value: A tensor, `Cluster` or `InstanceData` with a row for each node or edge, or any
                value for a global. None removes the attribute.
            kind: "node", "edge" or "global". By default it follows from the name, or else from the
                count of rows.
            role: What a voxel gets: the mean of a "measure", "position", "direction" or "color",
                the commonest "category", one point's "record", or the sum of a "count". A
                "reference" names nodes and is renumbered. `Data.role` says more. By default it
                follows from the name and type. A stated role stays when the attribute is replaced.

        >>> scan = ns.Data(pos=torch.zeros(3, 3))
        >>> scan.set("hits", torch.tensor([7, 7, 1]), role="measure")
        >>> T.GridSampling3D(1)(scan).hits  # Averaged. Other integers take the commonest value.
        tensor([5])
        """
        if not isinstance(key, str):
            raise TypeError(f"an attribute's name must be a string, not {key!r}")
        if kind not in (None, "node", "edge", "global"):
            raise ValueError(f"kind must be 'node', 'edge' or 'global', not {kind!r}")
        if role is not None and role not in _roles.ROLES:
            raise ValueError(
                f"role must be one of {', '.join(map(repr, _roles.ROLES))}, not {role!r}"
            )
        if key == "num_nodes":
            self.num_nodes = value
        elif value is None:
            self._remove(key)
        else:
            is_new, settled = key not in self._values, kind or self._infer_kind(key, value)
            if role == "reference" and key != "edge_index":
                if settled == "edge" or not can_refer(value):
                    raise TypeError(
                        f"the reference {key!r} must be a node or global tensor of integers, "
                        "with at least one dimension"
                    )
            elif self._roles.get(key) == "reference" and not can_refer(value):
                del self._roles[key]
            self._put(key, value, settled, role)
            if is_new:
                others = self._keys_of("edge") if settled == "global" else []
                self._move_to_tuples(others if kind else [key, *others])

    def _put(self, key: str, value: Any, kind: Kind, role: str | None = None) -> None:
        """Sets an attribute whose kind is known, without the inference of `set`."""
        if kind != "global" and not isinstance(value, (Tensor, _CSR)):
            if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
                raise TypeError(
                    f"the {kind} attribute {key!r} must be a tensor or an array of numbers, not "
                    f"{type(value).__name__}; set(key, value, kind='global') stores anything"
                )
            value = torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
        self._values[key], self._kinds[key] = value, kind
        if role:
            self._roles[key] = role

    def _remove(self, key: str) -> None:
        for table in (self._values, self._kinds, self._roles):
            table.pop(key, None)

    def _role(self, key: str) -> str:
        return self._roles.get(key) or default_role(key, self._values[key])

    def role(self, key: str) -> str:
        """Tells what an attribute means, and so what sampling, batching and casting do with it.

        A stated role wins. A few names have a role of their own, such as `pos`, `normal` and `rgb`.
        Any other float is a measure, and any other integer or boolean is a category.

        - "measure": a voxel gets the mean.
        - "position": the mean. It moves with the scene, and `Cast` gives it the type of `pos`.
        - "direction": the mean at unit length. It turns with the scene.
        - "color": the mean. `Cast` converts it between bytes and floats from 0 to 1.
        - "category": the commonest value.
        - "record": one point's value, from the same point for all records. float64 is never cast.
        - "count": the sum.
        - "reference": numbers of nodes, which selections and voxels renumber and batches shift.

        Args:
            key: The attribute's name.

        Returns:
            "measure", "position", "direction", "color", "category", "record", "count" or
            "reference".

        >>> ns.Data(y=torch.tensor([4, 1])).role("y")
        'category'
        """
        return _roles.public_role(self._role(key))

    def kind(self, key: str) -> Kind:
        """Tells what an attribute has a row for.

        Args:
            key: The attribute's name.

        Returns:
            "node", "edge", or "global" for a value of the whole cloud or graph.

        >>> data = ns.Data(pos=torch.eye(3), heat=torch.ones(3), scale=torch.ones(1))
        >>> data.kind("heat"), data.kind("scale")
        ('node', 'global')
        """
        return self._kinds[key]

    def _keys_of(self, kind: Kind) -> list[str]:
        return [key for key, its_kind in self._kinds.items() if its_kind == kind]

    def __getattr__(self, key: str) -> Any:
        # Unpickling asks for attributes before there are any.
        values = self.__dict__.get("_values", {})
        if key in values or key in _NONE_WHEN_ABSENT:
            return values.get(key)
        raise AttributeError(f"{type(self).__name__} has no attribute {key!r}")

    def __setattr__(self, key: str, value: Any) -> None:
        if key in self.__dict__ or key == "num_nodes":
            object.__setattr__(self, key, value)
        elif hasattr(type(self), key):
            raise AttributeError(f"{key!r} is part of Data itself; store it as data[{key!r}]")
        else:
            self.set(key, value)

    def __delattr__(self, key: str) -> None:
        if key not in self:
            raise AttributeError(f"{type(self).__name__} has no attribute {key!r}")
        self.set(key, None)

    def __getitem__(self, key: str) -> Any:
        return self._values.get(key) if key in _NONE_WHEN_ABSENT else self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.set(key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self.set(key, None)

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self.items())

    def keys(self) -> list[str]:
        """Lists the attributes' names.

        Returns:
            The names, in the order in which they were first set.

        >>> list(ns.Data(pos=torch.eye(3), y=torch.arange(3)).keys())
        ['pos', 'y']
        """
        return list(self._values)

    def items(self) -> list[tuple[str, Any]]:
        """Lists the attributes.

        Returns:
            A `(name, value)` pair for each, in the order of `keys`.

        >>> dict(ns.Data(x=torch.ones(2)).items())
        {'x': tensor([1., 1.])}
        """
        return list(self._values.items())

    @property
    def num_nodes(self) -> int:
        """The count of nodes. Unless it was set, it is the length of `pos`, `x`, `super_index`,
        `sub`, or else the first node attribute."""
        # The usual case comes first, as this is asked at every step.
        by_pos = self._num_nodes is None and self._kinds.get("pos") == "node"
        if by_pos and (rows := rows_of(self._values["pos"])) is not None:
            return rows
        return self._count(self._keys_of("node"), self._values)

    @num_nodes.setter
    def num_nodes(self, count: int | None) -> None:
        if count is not None and operator.index(count) < 0:
            raise ValueError(f"num_nodes must not be negative, but is {count}")
        self._num_nodes = None if count is None else operator.index(count)

    @property
    def num_points(self) -> int:
        """The count of nodes, under Superpoint Transformer's name for it."""
        return self.num_nodes

    @property
    def num_edges(self) -> int:
        """The count of columns of `edge_index`, or 0 without one."""
        edge_index = self._values.get("edge_index")
        return edge_index.shape[-1] if edge_index is not None and edge_index.dim() else 0

    @property
    def has_edges(self) -> bool:
        """Whether there is at least one edge."""
        return self.num_edges > 0

    @property
    def device(self) -> torch.device:
        """The device of the tensors, or the CPU if there are none."""
        for kind in ("node", "edge", "global"):
            for key, value in self._values.items():
                if self._kinds[key] == kind and isinstance(value, (Tensor, _CSR)):
                    return value.device
        return torch.device("cpu")

    def __copy__(self) -> "Self":
        """A new container of the same tensors."""
        twin = object.__new__(type(self))
        twin.__dict__.update(
            self.__dict__,
            _values=self._values.copy(),
            _kinds=self._kinds.copy(),
            _roles=self._roles.copy(),
        )
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"_roles": {}} | state, _pickle_format=PICKLE_FORMAT)
        if (format_ := pickle_format(state)) < PICKLE_FORMAT:
            state_guessed_roles(self, self.keys(), format_)

    def _with_nodes(self, values: dict[str, Any]) -> "Self":
        """A copy whose only node attributes are `values`. Those that it had keep their order."""
        twin = self.__copy__()
        own, kinds = twin._values, twin._kinds
        for key, kind in self._kinds.items():
            if kind == "node" and key not in values:
                twin._remove(key)
        for key, value in values.items():
            own[key], kinds[key] = value, "node"
        return twin

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Self":
        twin = copy.copy(self)
        twin._values = map_tensors(self._values, function)
        return twin

    def equal(self, other: object) -> bool:
        """Compares two containers exactly. NaN equals NaN, and devices and roles are not compared.

        Args:
            other: Any object.

        Returns:
            Whether `other` has the same attributes, of the same kinds, types and values.

        >>> ns.Data(x=torch.ones(2)).equal(ns.Data(x=torch.ones(2).double()))
        False
        """
        return (
            isinstance(other, Store)
            and (self.num_nodes, self._kinds) == (other.num_nodes, other._kinds)
            and same(self._values, other._values)
        )

    def __repr__(self) -> str:
        def describe(value: Any) -> str:
            return str(list(value.shape)) if isinstance(value, Tensor) else reprlib.repr(value)

        entries = [f"num_nodes={self.num_nodes}"]
        for key, value in self._values.items():
            entries.append(f"{key}={value if isinstance(value, _CSR) else describe(value)}")
        return f"{type(self).__name__}({', '.join(entries)})"

    def _check_lengths(self) -> None:
        values = self._values
        edge_index, nodes, edges = values.get("edge_index"), self.num_nodes, 0
        if edge_index is not None:
            if edge_index.dim() != 2 or len(edge_index) != 2:
                raise ValueError(
                    f"edge_index must have the shape [2, edges], not {list(edge_index.shape)}"
                )
            edges = self.num_edges
        for key, kind in self._kinds.items():
            if kind == "global" or key == "edge_index":
                continue
            rows, count = rows_of(values[key]), nodes if kind == "node" else edges
            if rows != count:
                raise ValueError(
                    f"the {kind} attribute {key!r} has {'no' if rows is None else rows} rows, "
                    f"but there are {count} {kind}s"
                )

    def validate(self) -> None:
        """Checks that the attributes' lengths, devices and indices fit each other.

        Raises:
            ValueError, TypeError, IndexError: The message names the first attribute that does not
                fit.

        >>> ns.Data(pos=torch.eye(3), edge_index=torch.tensor([[0], [2]])).validate()
        """
        self._check_lengths()
        device = self.device
        for key, value in self._values.items():
            if self._kinds[key] != "global" and value.device != device:
                raise ValueError(f"{key!r} is on {value.device}, but others are on {device}")
            if isinstance(value, _CSR):
                with naming(repr(key)):
                    value.validate()
        if self.edge_index is not None:
            check_indices(self.edge_index, self.num_nodes, "edge_index")
        parents = self.super_index
        if parents is not None and not (holds_integers(parents) and parents.dim() == 1):
            raise TypeError(
                f"super_index must be 1-D integers, not {parents.dtype} {list(parents.shape)}"
            )
        for key, value in self._values.items():
            wrong = {"members": InstanceData, "instances": Cluster}.get(_roles.gathers(key))
            if wrong and isinstance(value, wrong):
                raise TypeError(f"{key!r} cannot be a {wrong.__name__}")
