"""One level of a NAG, or a cloud or graph on its own, and several of them as one."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ._concatenation import concatenate, separate
from ._flat_names import flat_names, ragged_parts
from ._items import Grouped, as_batch_if_marked
from ._lazy import select_levels
from ._providers import Providers
from ._store import Kind, Store
from .csr import _CSR, ragged_value

if TYPE_CHECKING:
    from typing_extensions import Self


class Data(Store):
    """Attributes of nodes, of edges, or of the whole, read and set as `data.pos` or `data["pos"]`.

    An attribute's kind is settled when it is set: by its name, or else a tensor with `num_nodes`
    rows is a node attribute and anything else is global. Its role follows from its name and type.
    `set` overrides both.
    """

    @staticmethod
    def _new_data() -> "Data":
        return Data()

    @staticmethod
    def _new_batch() -> "Batch":
        return object.__new__(Batch)

    def select(self, idx: Any) -> "Self":
        """The chosen nodes, in the order of `idx`, and the edges among them.

        `idx` is an int, a slice, a list, an array, a tensor or a boolean mask.
        """
        return select_levels([self], 0, 0, idx)[0]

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
        values: dict[str, Any] = dict(tensors)
        for key, parts in ragged_parts(list(tensors)).items():
            values[key] = ragged_value([values.pop(name) for name in flat_names(key, parts)])
        return as_batch_if_marked(assemble(values, {}), shifted_plain_ids=True)

    @staticmethod
    def from_pyg(data: Any) -> "Data":
        """The same tensors, from a `torch_geometric.data.Data` or `Batch`."""
        return Providers.pyg.from_pyg(data)

    def to_pyg(self) -> Any:
        """The same tensors, as a `torch_geometric.data.Data`."""
        return Providers.pyg.to_pyg(self)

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
        Providers.hdf5.save_data(self, path, layout, fp_dtype, pos_dtype)

    @staticmethod
    def load(path: str | PathLike[str], keys: list[str] | None = None) -> "Data":
        """Reads an HDF5 file that has one level's content at its root."""
        return Providers.hdf5.load_data(path, keys)


class Batch(Grouped, Data):
    """Items side by side. `batch` gives each node's item, and `ptr` where each item begins."""

    def __init__(self, **attributes: Any) -> None:
        raise TypeError("a Batch is made by Batch.from_data_list(items)")

    @staticmethod
    def from_data_list(items: Sequence[Data]) -> "Batch":
        """Concatenates the items. One that is a batch itself gives its own items."""
        flat = []
        for item in items:
            if not isinstance(item, Data):
                raise TypeError(f"items must be Data, not {type(item).__name__}")
            flat += item.to_data_list() if isinstance(item, Batch) else [item]
        return concatenate(flat, None, None)

    def to_data_list(self) -> list[Data]:
        """The items, as they were before they were concatenated."""
        return separate(self, None, None)


def assemble(
    attributes: Mapping[str, Any], kinds: Mapping[str, Kind], roles: Mapping[str, str] | None = None
) -> Data:
    """A Data from attributes with any names, some of whose kinds and roles are known."""
    data = Data()
    data._roles.update(roles or {})
    data._fill(attributes, kinds)
    return data
