"""One level of a NAG, or a cloud or graph on its own, and several of them as one."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._selection._ragged import flat_names, ragged_parts
from ._attributes import add_keys_to, trimmed
from ._concatenation import concatenate, separate
from ._items import Grouped, as_batch_if_marked
from ._lazy import select_levels
from ._store import Kind, Store
from .csr import _CSR, ragged_value

if TYPE_CHECKING:
    from typing_extensions import Self


class Data(Store):
    """A cloud, a graph or one level of a NAG: named attributes of its nodes, its edges or the
    whole.

    Attributes are read and set as `data.pos` or `data["pos"]`. An attribute's kind is settled when
    it is set: by its name, or else a tensor with `num_nodes` rows is a node attribute and anything
    else is global. Its role follows from its name and type. `set` overrides both.

    Args:
        **attributes: Values by name, such as `pos` `[N, 3]`, `y` `[N]`, `edge_index` `[2, E]` and
            `edge_attr` `[E, C]`. `num_nodes` sets the count of nodes.

    >>> data = ns.Data(pos=torch.eye(3), edge_index=torch.tensor([[0], [2]]))
    >>> data.y = torch.tensor([4, 4, 1])
    >>> data.num_nodes, data.num_edges
    (3, 1)
    """

    @staticmethod
    def _new_data() -> "Data":
        return Data()

    @staticmethod
    def _new_batch() -> "Batch":
        return object.__new__(Batch)

    def select(self, idx: Any) -> "Self":
        """Keeps some nodes, and the edges among them.

        Args:
            idx: The nodes to keep. An int, a slice, a list, an array or a tensor of distinct
                indices, or a boolean mask `[N]`.

        Returns:
            A new container with the nodes in the order of `idx`. A batch keeps them grouped by
            item.

        >>> data = ns.Data(y=torch.tensor([5, 6, 7]), edge_index=torch.tensor([[0, 0], [1, 2]]))
        >>> part = data.select([2, 0])
        >>> part.y.tolist(), part.edge_index.tolist()
        ([7, 5], [[1], [0]])
        """
        return select_levels([self], 0, 0, idx)[0]

    @property
    def is_super(self) -> bool:
        """Whether the nodes have children, which `sub` lists."""
        return "sub" in self

    @property
    def is_sub(self) -> bool:
        """Whether the nodes have parents, which `super_index` gives."""
        return "super_index" in self

    def norm_index(self, mode: str = "graph") -> Tensor:
        """Gives the groups over which a normalisation layer takes its statistics.

        Args:
            mode: "graph" groups the nodes by batch item, "node" puts each in its own group, and
                "segment" groups them by parent and item, as `super_index * items + batch`.

        Returns:
            Each node's group, int64 `[N]`.

        >>> ns.collate([ns.Data(x=torch.ones(2)), ns.Data(x=torch.ones(1))]).norm_index("graph")
        tensor([0, 0, 1])
        """
        if mode not in ("graph", "node", "segment"):
            raise ValueError(f"mode must be 'graph', 'node' or 'segment', not {mode!r}")
        if mode == "node":
            return torch.arange(self.num_nodes, device=self.device)
        zeros = torch.zeros(self.num_nodes, dtype=torch.long, device=self.device)
        batch = zeros if self.batch is None else self.batch.long()
        if mode == "graph" or self.super_index is None or self.num_nodes == 0:
            return batch
        return self.super_index.long() * (batch.max() + 1) + batch

    def add_keys_to(
        self,
        keys: str | Sequence[str] | None,
        to: str = "x",
        strict: bool = True,
        delete_after: bool = False,
    ) -> None:
        """Appends attributes as columns of another, in place.

        Args:
            keys: The attributes to append, each `[N]` or `[N, C]`. None appends nothing.
            to: The attribute that grows. It is made if it is absent.
            strict: Raises an error for an absent key, which is otherwise skipped.
            delete_after: Removes the attributes that were appended.

        >>> data = ns.Data(pos=torch.zeros(1, 3), height=torch.ones(1))
        >>> data.add_keys_to(["pos", "height"])
        >>> data.x
        tensor([[0., 0., 0., 1.]])
        """
        add_keys_to(self, [keys] if isinstance(keys, str) else keys or [], to, strict, delete_after)

    def to_trimmed(self, reduce: str = "mean") -> "Self":
        """Makes the edges undirected and distinct, and drops self-loops.

        Args:
            reduce: How the attributes of merged edges are combined: a reduction of `aggregate`.

        Returns:
            A copy whose `edge_index` has each edge once, as `i < j`, in sorted order.

        >>> data = ns.Data(pos=torch.eye(3), edge_index=torch.tensor([[2, 0, 1], [0, 2, 1]]))
        >>> data.to_trimmed().edge_index.tolist()
        [[0], [2]]
        """
        return trimmed(self, reduce)

    def to_tensors(self) -> dict[str, Tensor]:
        """Gives the tensors in a plain dict, as the modules of `torch_nagsample.nn` take them.

        Returns:
            The tensors by name. `sub` becomes `sub_pointers` and `sub_points`, and `obj` becomes
            `obj_pointers`, `obj_obj`, `obj_count` and `obj_y`. Other values and stated roles are
            left out.

        >>> list(ns.Data(sub=ns.Cluster(torch.tensor([0, 2]), torch.tensor([4, 5]))).to_tensors())
        ['sub_pointers', 'sub_points']
        """
        tensors = {key: value for key, value in self.items() if isinstance(value, Tensor)}
        for key, value in self.items():
            if isinstance(value, _CSR):
                tensors.update(zip(flat_names(key, len(value._FIELDS)), value._tensors()))
        return tensors

    @staticmethod
    def from_tensors(tensors: Mapping[str, Tensor]) -> "Data":
        """Makes a container of what `to_tensors` gives.

        Args:
            tensors: Tensors by name.

        Returns:
            A `Data` of the same tensors, or a `Batch` if they include `batch` and `ptr`.

        >>> ns.Data.from_tensors({"pos": torch.eye(3)}).num_nodes
        3
        """
        values: dict[str, Any] = dict(tensors)
        for key, parts in ragged_parts(list(tensors)).items():
            values[key] = ragged_value([values.pop(name) for name in flat_names(key, parts)])
        return as_batch_if_marked(assemble(values, {}), shifted_plain_ids=True)

    @staticmethod
    def from_pyg(data: Any) -> "Data":
        """Converts a PyG graph, without copying its tensors.

        As in PyG, integers with "index" in their name are numbers of nodes, so they get the role
        "reference". `super_index` and names with "batch" do not.

        Args:
            data: A `torch_geometric.data.Data` or `Batch`.

        Returns:
            A `Data`, or a `Batch` for a batch.

        >>> from torch_geometric.data import Data
        >>> ns.Data.from_pyg(Data(pos=torch.eye(3))).num_nodes
        3
        """
        from ._pyg import from_pyg

        return from_pyg(data)

    def to_pyg(self) -> Any:
        """Converts to a PyG graph, without copying the tensors.

        Stated roles are lost, as PyG has no place for them. There, integers with "index" in their
        name are numbers of nodes, and no others are, apart from `face`.

        Returns:
            A `torch_geometric.data.Data` with the same attributes.

        >>> ns.Data(pos=torch.eye(3)).to_pyg().pos.shape
        torch.Size([3, 3])
        """
        from ._pyg import to_pyg

        return to_pyg(self)

    def save(
        self,
        path: str | PathLike[str],
        layout: str = "v3",
        fp_dtype: torch.dtype | None = None,
        pos_dtype: torch.dtype | None = None,
        *,
        y_to_csr: bool = True,
        rgb_to_byte: bool = False,
    ) -> None:
        """Writes an HDF5 file, which `load` and Superpoint Transformer read.

        Args:
            path: The file to write. It appears whole or not at all.
            layout: "v2" or "v3", for that version of Superpoint Transformer.
            fp_dtype: A type for the floats other than `pos`, `pos_offset` and float64 records,
                such as `gps_time`. By default each keeps its own, and nothing is lost.
            pos_dtype: A type for `pos`. By default it keeps its own.
            y_to_csr: Stores histograms of labels as sparse rows, which takes less room.
            rgb_to_byte: Stores colours as uint8.

        >>> ns.Data(x=torch.ones(2)).save("cloud.h5", fp_dtype=torch.half)
        """
        from ..io._hdf5_write import save_data

        save_data(self, path, layout, fp_dtype, pos_dtype, y_to_csr, rgb_to_byte)

    @staticmethod
    def load(
        path: str | PathLike[str],
        keys: list[str] | None = None,
        *,
        idx: Any = None,
        non_fp_to_long: bool = True,
        rgb_to_float: bool = False,
    ) -> "Data":
        """Reads an HDF5 file that holds one level, as `save` writes it.

        Args:
            path: The file.
            keys: The attributes to read, by default all.
            idx: The nodes to keep, as for `select`. By default all.
            non_fp_to_long: Gives integers the type that they were saved from, or int64 in a file of
                Superpoint Transformer. Otherwise they keep the narrow type that they are stored in.
            rgb_to_float: Gives colours as float32 from 0 to 1.

        Returns:
            A `Data`, or a `Batch` if one was saved.

        >>> ns.Data(pos=torch.eye(3), y=torch.arange(3)).save("cloud.h5")
        >>> ns.Data.load("cloud.h5", keys=["y"], idx=[2, 0]).y
        tensor([2, 0])
        """
        from ..io._hdf5_read import load_data

        data = load_data(path, keys, non_fp_to_long, rgb_to_float)
        return data if idx is None else data.select(idx)


class Batch(Grouped, Data):
    """Several clouds or graphs as one `Data`. `collate` and `from_data_list` make one.

    Unlike a `Data`, it cannot be built from `attributes`.

    Attributes:
        batch: Each node's item, int64 `[N]`.
        ptr: Where each item's nodes begin, and where the last ends, int64 `[items + 1]`.

    >>> batch = ns.Batch.from_data_list([ns.Data(x=torch.ones(2)), ns.Data(x=torch.ones(1))])
    >>> batch.batch, batch.ptr
    (tensor([0, 0, 1]), tensor([0, 2, 3]))
    """

    def __init__(self, **attributes: Any) -> None:
        raise TypeError("a Batch is made by Batch.from_data_list(items)")

    @staticmethod
    def from_data_list(items: Sequence[Data]) -> "Batch":
        """Concatenates clouds or graphs. Edges, references and object ids are shifted, and globals
        are stacked.

        Args:
            items: At least one `Data`, all with the same node attributes. A batch among them gives
                its own items.

        Returns:
            A `Batch`.

        >>> pair = ns.Data(x=torch.ones(2), edge_index=torch.tensor([[0], [1]]))
        >>> ns.Batch.from_data_list([pair, pair]).edge_index.tolist()
        [[0, 2], [1, 3]]
        """
        flat = []
        for item in items:
            if not isinstance(item, Data):
                raise TypeError(f"items must be Data, not {type(item).__name__}")
            flat += item.to_data_list() if isinstance(item, Batch) else [item]
        return concatenate(flat, None, None)

    def to_data_list(self) -> list[Data]:
        """Takes the batch apart, and undoes its shifts.

        Returns:
            A `Data` for each item.

        >>> batch = ns.collate([ns.Data(x=torch.ones(2)), ns.Data(x=torch.ones(1))])
        >>> [item.num_nodes for item in batch.to_data_list()]
        [2, 1]
        """
        return separate(self, None, None)


def assemble(
    attributes: Mapping[str, Any], kinds: Mapping[str, Kind], roles: Mapping[str, str] | None = None
) -> Data:
    """A Data from attributes with any names, some of whose kinds and roles are known."""
    data = Data()
    data._roles.update(roles or {})
    data._fill(attributes, kinds)
    return data
