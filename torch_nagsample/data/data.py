"""One level of a NAG, or a cloud or graph on its own."""

import copy
import operator
import reprlib
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, cast

import torch
from torch import Tensor

from .._errors import naming
from ._index import check_indices, holds_integers
from ._movable import Movable, map_tensors, same
from ._names import counting_order, flat_names, named_kind, ragged_parts
from .csr import _CSR, Cluster, InstanceData, ragged_value

if TYPE_CHECKING:
    from typing_extensions import Self

Kind = Literal["node", "edge", "global"]

_NONE_WHEN_ABSENT = frozenset(
    ["pos", "x", "y", "rgb", "batch", "obj", "sub", "super_index", "edge_index", "edge_attr"]
)


def kind_by_name(key: str) -> Kind | None:
    return cast(Kind, named_kind(key)) or None


def rows_of(value: Any) -> int | None:
    if isinstance(value, Tensor):
        shape = value.shape
        return shape[0] if shape else None
    return len(value) if isinstance(value, _CSR) else None


class Data(Movable):
    """Attributes of nodes, of edges, or of the whole, read and set as `data.pos` or `data["pos"]`.

    An attribute's kind is settled when it is set: by its name, or else a tensor with `num_nodes`
    rows is a node attribute and anything else is global. `set` overrides that.
    """

    _values: dict[str, Any]
    _kinds: dict[str, Kind]
    _num_nodes: int | None

    def __init__(self, **attributes: Any) -> None:
        self.__dict__.update(_values={}, _kinds={}, _num_nodes=None)
        self._fill(attributes, {})

    def _fill(self, attributes: Mapping[str, Any], kinds: Mapping[str, Kind]) -> None:
        """Settles the kinds that are not given once it has seen all the attributes."""
        self.num_nodes = attributes.get("num_nodes")
        values = {k: v for k, v in attributes.items() if v is not None and k != "num_nodes"}
        known = {key: kinds.get(key) or kind_by_name(key) for key in values}
        nodes = self._count([key for key in values if known[key] in (None, "node")], values)
        for key, value in values.items():
            self.set(key, value, known[key] or ("node" if rows_of(value) == nodes else "global"))

    def _count(self, keys: list[str], values: Mapping[str, Any]) -> int:
        if self._num_nodes is not None:
            return self._num_nodes
        for key in counting_order(keys):
            if (rows := rows_of(values[key])) is not None:
                return rows
        return 0

    def _infer_kind(self, key: str, value: Any) -> Kind:
        rows, old = rows_of(value), self._values.get(key)
        # Replacing an attribute keeps its kind, as the others may not have been replaced yet.
        if rows is not None and rows_of(old) is not None:
            same_shape = getattr(old, "shape", None) == getattr(value, "shape", None)
            if self._kinds[key] != "global" or same_shape:
                return self._kinds[key]
        if named := kind_by_name(key):
            return named
        is_first = self._num_nodes is None and "node" not in self._kinds.values()
        return "node" if rows is not None and (is_first or rows == self.num_nodes) else "global"

    def set(self, key: str, value: Any, kind: Kind | None = None) -> None:
        """Sets an attribute of the given kind, or removes it if `value` is None."""
        if not isinstance(key, str):
            raise TypeError(f"an attribute's name must be a string, not {key!r}")
        if kind not in (None, "node", "edge", "global"):
            raise ValueError(f"kind must be 'node', 'edge' or 'global', not {kind!r}")
        if key == "num_nodes":
            self.num_nodes = value
        elif value is None:
            self._values.pop(key, None)
            self._kinds.pop(key, None)
        else:
            kind = kind or self._infer_kind(key, value)
            if kind != "global" and not isinstance(value, (Tensor, _CSR)):
                raise TypeError(
                    f"the {kind} attribute {key!r} must be a tensor, not {type(value).__name__}; "
                    "set(key, value, kind='global') stores anything"
                )
            self._values[key], self._kinds[key] = value, kind

    def kind(self, key: str) -> Kind:
        """Whether the attribute has a row for each "node", for each "edge", or is "global"."""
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
        return list(self._values)

    def items(self) -> list[tuple[str, Any]]:
        return list(self._values.items())

    @property
    def num_nodes(self) -> int:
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
        return self.num_nodes

    @property
    def num_edges(self) -> int:
        edge_index = self._values.get("edge_index")
        return edge_index.shape[-1] if edge_index is not None and edge_index.dim() else 0

    @property
    def has_edges(self) -> bool:
        return self.num_edges > 0

    @property
    def device(self) -> torch.device:
        for key in self._keys_of("node") + self._keys_of("edge") + self._keys_of("global"):
            if isinstance(self._values[key], (Tensor, _CSR)):
                return self._values[key].device
        return torch.device("cpu")

    def __copy__(self) -> "Self":
        """A new container of the same tensors."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _values=self._values.copy(), _kinds=self._kinds.copy())
        return twin

    def _with_nodes(self, values: dict[str, Any]) -> "Self":
        """A copy with these as its only node attributes. Those that it had keep their places."""
        twin = self.__copy__()
        own, kinds = twin._values, twin._kinds
        for key, kind in self._kinds.items():
            if kind == "node" and key not in values:
                del own[key], kinds[key]
        for key, value in values.items():
            own[key], kinds[key] = value, "node"
        return twin

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Self":
        twin = copy.copy(self)
        twin._values = map_tensors(self._values, function)
        return twin

    def equal(self, other: object) -> bool:
        """Whether both have the same attributes, of the same kinds, types and values."""
        return (
            isinstance(other, Data)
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
        """Raises an error that names the first attribute that is inconsistent."""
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
        for key, wrong in (("sub", InstanceData), ("obj", Cluster), ("obj_pred", Cluster)):
            if isinstance(self._values.get(key), wrong):
                raise TypeError(f"{key!r} cannot be a {wrong.__name__}")

    def select(self, idx: Any) -> "Self":
        """The chosen nodes, in the order of `idx`, and the edges among them.

        `idx` is an int, a slice, a list, an array, a tensor or a boolean mask.
        """
        from ._lazy import select_levels

        return select_levels([self], 0, 0, idx)[0]  # type: ignore[return-value]

    def to_tensors(self) -> dict[str, Tensor]:
        """The tensors alone, for `torch_nagsample.nn`. `sub` becomes `sub_pointers` and
        `sub_points`, and `obj` becomes `obj_pointers`, `obj_obj`, `obj_count` and `obj_y`."""
        tensors = {key: value for key, value in self.items() if isinstance(value, Tensor)}
        for key, value in self.items():
            if isinstance(value, _CSR):
                tensors.update(zip(flat_names(key, len(value._FIELDS)), value._tensors()))
        return tensors

    @staticmethod
    def from_tensors(tensors: Mapping[str, Tensor]) -> "Data":
        """The reverse of `to_tensors`. With `batch` and `ptr`, the result is a `Batch`."""
        from .batch import as_batch_if_marked

        values: dict[str, Any] = dict(tensors)
        for key, parts in ragged_parts(list(tensors)).items():
            values[key] = ragged_value([values.pop(name) for name in flat_names(key, parts)])
        return as_batch_if_marked(assemble(values, {}), shifted_plain_ids=True)

    @staticmethod
    def from_pyg(data: Any) -> "Data":
        """The same tensors, from a `torch_geometric.data.Data` or `Batch`."""
        from .batch import as_batch_if_marked, stack_globals

        values = data.to_dict()
        # PyG keeps the label of a whole graph in y too.
        whole = "y" in values and rows_of(values["y"]) != data.num_nodes
        out = assemble(values, {"y": "global"} if whole else {})
        if "ptr" in out:
            stack_globals(out, len(out.ptr) - 1)
        return as_batch_if_marked(out)

    def to_pyg(self) -> Any:
        """The same tensors, as a `torch_geometric.data.Data`."""
        from torch_geometric.data import Data as PygData

        counted = {} if self._num_nodes is None else {"num_nodes": self._num_nodes}
        return PygData.from_dict({**self._values, **counted})

    def save(
        self,
        path: str | PathLike[str],
        layout: str = "v3",
        fp_dtype: torch.dtype | None = None,
        pos_dtype: torch.dtype | None = None,
    ) -> None:
        """Writes an HDF5 file in Superpoint Transformer's layout "v2" or "v3", atomically.

        Nothing is lost unless `fp_dtype`, or `pos_dtype` for `pos`, narrows the floats.
        """
        from ..io._hdf5_write import Options, save_data

        save_data(self, path, Options(layout, fp_dtype, pos_dtype))

    @staticmethod
    def load(path: str | PathLike[str], keys: list[str] | None = None) -> "Data":
        """Reads an HDF5 file that has one level's content at its root."""
        from ..io._hdf5_read import load_data

        return load_data(path, keys)


def assemble(attributes: Mapping[str, Any], kinds: Mapping[str, Kind]) -> Data:
    """A Data from attributes with any names, some of whose kinds are known."""
    data = Data()
    data._fill(attributes, kinds)
    return data
