"""Attributes that hold a list for each node."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from .._selection import _ragged
from .._selection._index import as_index, holds_integers
from ..ops.group import aggregate, consecutive_cluster, group_by, instance_overlaps
from ..ops.select import gather_rows
from ._edge_lists import trim_edges
from ._movable import Movable, same

if TYPE_CHECKING:
    from typing_extensions import Self


class _CSR(Movable):
    """Node i has the values from `pointers[i]` up to `pointers[i + 1]`."""

    _FIELDS: ClassVar[tuple[str, ...]]
    pointers: Tensor

    def _store(self, *tensors: Tensor) -> None:
        for name, tensor in zip(self._FIELDS, tensors):
            where = f"{type(self).__name__}.{name}"
            if not isinstance(tensor, Tensor) or not holds_integers(tensor):
                found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
                raise TypeError(f"{where} must be a tensor of integers, not {found}")
            if tensor.dim() != 1:
                raise ValueError(f"{where} must be 1-D, but has the shape {list(tensor.shape)}")
            setattr(self, name, tensor)
        if self.pointers.numel() == 0:
            raise ValueError(f"{type(self).__name__}.pointers must start with 0, but is empty")
        self.pointers = self.pointers.long()

    def _tensors(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._FIELDS]

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Self":
        return type(self)(*map(function, self._tensors()))

    def __len__(self) -> int:
        return self.pointers.shape[0] - 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_groups={len(self)}, num_items={self.num_items})"

    @property
    def num_items(self) -> int:
        """The count of values in all the lists together."""
        return self._tensors()[1].shape[0]

    @property
    def sizes(self) -> Tensor:
        """The length of each node's list, int64 `[N]`."""
        return self.pointers.diff()

    @property
    def device(self) -> torch.device:
        """The device of the tensors."""
        return self.pointers.device

    def select(self, idx: Any) -> "Self":
        """Keeps the lists of some nodes. The values in them are not renumbered.

        Args:
            idx: The nodes to keep. An int, a slice, a list, an array or a tensor of indices, or a
                boolean mask `[N]`.

        Returns:
            A new object of the same class, with the lists in the order of `idx`.

        >>> sub = ns.Cluster(pointers=torch.tensor([0, 2, 3]), points=torch.tensor([0, 2, 1]))
        >>> sub.select([1]).points
        tensor([1])
        """
        return type(self)(*_ragged.select(self._tensors(), as_index(idx, len(self), self.device)))

    def equal(self, other: object) -> bool:
        """Compares two sets of lists exactly.

        Args:
            other: Any object.

        Returns:
            Whether `other` has the same class, types and lists.

        >>> sub = ns.Cluster(pointers=torch.tensor([0, 2, 3]), points=torch.tensor([0, 2, 1]))
        >>> sub.equal(ns.Cluster(torch.tensor([0, 0, 1]), sub.points, dense=True))
        True
        """
        return type(other) is type(self) and same(self._tensors(), other._tensors())

    def validate(self) -> None:
        """Checks that the pointers rise from 0 to the count of values, and that all is on one
        device.

        Raises:
            ValueError: The message names the tensor that does not fit.

        >>> sub = ns.Cluster(pointers=torch.tensor([0, 2, 3]), points=torch.tensor([0, 2, 1]))
        >>> sub.validate()
        """
        for name, tensor in zip(self._FIELDS[1:], self._tensors()[1:]):
            if tensor.device != self.device:
                raise ValueError(f"{name} is on {tensor.device}, but pointers is on {self.device}")
            if len(tensor) != self.num_items:
                raise ValueError(
                    f"{name} has length {len(tensor)}, but {self._FIELDS[1]} has {self.num_items}"
                )
        _ragged.owners(self.pointers, self.num_items)


class Cluster(_CSR):
    """Each node's children in the level below, as the attribute `sub` holds them.

    Args:
        pointers: Integers `[N + 1]`. Node `i` has the children `points[pointers[i]:pointers[i +
            1]]`.
        points: The children, integers `[M]`.
        dense: Takes `pointers` for each child's node instead, `[M]`.

    >>> sub = ns.Cluster(pointers=torch.tensor([0, 2, 3]), points=torch.tensor([0, 2, 1]))
    >>> sub.sizes
    tensor([2, 1])
    """

    _FIELDS = ("pointers", "points")
    points: Tensor

    def __init__(self, pointers: Tensor, points: Tensor, *, dense: bool = False) -> None:
        if dense:
            if len(pointers) != len(points):
                raise ValueError(f"there are {len(pointers)} nodes for {len(points)} points")
            pointers, order = group_by(pointers)
            points = gather_rows([points], order)[0]
        self._store(pointers, points)

    def to_super_index(self) -> Tensor:
        """Gives each child's parent. `points` must hold each number from 0 to `M - 1` once.

        Returns:
            The `super_index` of the level below, int64 `[M]`.

        >>> sub = ns.Cluster(pointers=torch.tensor([0, 2, 3]), points=torch.tensor([0, 2, 1]))
        >>> sub.to_super_index()
        tensor([0, 1, 0])
        """
        return _ragged.parents_of(self.pointers, self.points)


class InstanceData(_CSR):
    """The objects that each node overlaps, as the attribute `obj` holds them.

    Args:
        pointers: Integers `[N + 1]`. Node `i` has the overlaps from `pointers[i]` up to `pointers[i
            + 1]`.
        obj: Each overlap's object id, integers `[M]`.
        count: How many points each overlap has, integers `[M]`.
        y: The label of each overlap's object, integers `[M]`.
        dense: Takes `pointers` for each overlap's node instead, `[M]`. The overlaps are then
            sorted, and repeated ones add their counts.

    >>> entries = torch.tensor([[0, 0, 1], [7, 8, 8], [3, 1, 4], [0, 1, 1]])
    >>> obj = ns.InstanceData(*entries, dense=True)  # Node, object, count and label.
    >>> obj.sizes
    tensor([2, 1])
    """

    _FIELDS = ("pointers", "obj", "count", "y")
    _CENTROID_MODES = ("iou", "overlap", "product-iou", "ratio-product")
    obj: Tensor
    count: Tensor
    y: Tensor

    def __init__(
        self, pointers: Tensor, obj: Tensor, count: Tensor, y: Tensor, *, dense: bool = False
    ) -> None:
        if dense:
            pointers, obj, count, y = instance_overlaps(pointers, obj, count, y)
        self._store(pointers, obj, count, y)

    def merge(self, index: Tensor, num_groups: int | None = None) -> "InstanceData":
        """Merges nodes into groups, and adds up their overlaps with each object.

        Args:
            index: Each node's group, integers `[N]`.
            num_groups: The count of groups, by default one more than the largest in `index`.

        Returns:
            An `InstanceData` with a list for each group.

        >>> entries = torch.tensor([[0, 0, 1], [7, 8, 8], [3, 1, 4], [0, 1, 1]])
        >>> obj = ns.InstanceData(*entries, dense=True)  # Node, object, count and label.
        >>> obj.merge(torch.tensor([0, 0])).count
        tensor([3, 5])
        """
        if len(index) != len(self):
            raise ValueError(f"index has length {len(index)}, but there are {len(self)} nodes")
        if num_groups is None:
            num_groups = len(group_by(index)[0]) - 1
        return InstanceData(*_ragged.merge_instances(self._tensors(), index, num_groups))

    def _largest(self, nodes: Tensor, among: Tensor | slice) -> Tensor:
        """Each node's largest overlap as `obj + 1`, `count` and `y + 1`, so zeros mean none."""
        rows = torch.stack([self.obj.long() + 1, self.count.long(), self.y.long() + 1], dim=1)
        rows, nodes = rows[among], nodes[among]
        is_largest = rows[:, 1] == aggregate(rows[:, 1], nodes, "max", len(self))[nodes]
        return aggregate(rows[is_largest], nodes[is_largest], "first", len(self))

    def major(self, num_classes: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Finds each node's largest overlap, or the first of them on a tie.

        Args:
            num_classes: Labels that are negative, or this or more, are void. A void overlap of at
                most half the node then yields to the largest other one. By default no label is
                void.

        Returns:
            `(obj, count, y)` of that overlap, each int64 `[N]`. A node that overlaps nothing gets
            -1, 0 and -1.

        >>> entries = torch.tensor([[0, 0, 1], [7, 8, 8], [3, 1, 4], [0, 1, 1]])
        >>> obj = ns.InstanceData(*entries, dense=True)  # Node, object, count and label.
        >>> obj.major()
        (tensor([7, 8]), tensor([3, 4]), tensor([0, 1]))
        """
        nodes = _ragged.owners(self.pointers, self.num_items)
        largest = self._largest(nodes, slice(None))
        if num_classes is not None:
            valid = self._largest(nodes, (self.y.long() >= 0) & (self.y.long() < num_classes))
            is_void = (largest[:, 2] <= 0) | (largest[:, 2] > num_classes)
            is_minor = 2 * largest[:, 1] <= aggregate(self.count.long(), nodes, "sum", len(self))
            yields = is_void & is_minor & (valid[:, 2] > 0)
            largest = torch.where(yields[:, None], valid, largest)
        obj, count, y = largest.unbind(1)
        return obj - 1, count.contiguous(), y - 1

    def _major_of_valid(self, num_classes: int | None) -> Tensor:
        """Each node's major object. Negative labels are void even without `num_classes`."""
        return self.major(2**62 if num_classes is None else num_classes)[0]

    def instance_graph(
        self, edge_index: Tensor, num_classes: int | None = None, smooth_affinity: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Scores each edge by how far its two nodes belong to one object, as a target for instance
        segmentation.

        Args:
            edge_index: Edges between the nodes, integers `[2, E]`.
            num_classes: As for `major`, but negative labels are always void.
            smooth_affinity: Scores an edge by the share of each end that lies in the other end's
                major object, averaged over both ends. Otherwise the score is 1 where both have the
                same major object, and else 0.

        Returns:
            `(edges, affinity)`: the distinct edges `i < j`, int64 `[2, F]`, and their scores,
            float32 `[F]`.

        >>> entries = torch.tensor([[0, 0, 1], [7, 8, 8], [3, 1, 4], [0, 1, 1]])
        >>> obj = ns.InstanceData(*entries, dense=True)  # Node, object, count and label.
        >>> obj.instance_graph(torch.tensor([[0], [1]]))[1]
        tensor([0.1250])
        """
        edges, majors = trim_edges(edge_index, len(self))[0], self._major_of_valid(num_classes)
        if not smooth_affinity:
            return edges, (majors[edges[0]] == majors[edges[1]]).float()
        ends = edges.flatten()
        pointers, obj, count = _ragged.select(
            [self.pointers, self.obj.long(), self.count.long()], ends
        )
        owners = _ragged.owners(pointers, len(obj))
        is_others = obj == majors[edges.flip(0).flatten()][owners]
        inside, total = (aggregate(c, owners, "sum", len(ends)) for c in (count * is_others, count))
        shares = (inside / total.clamp(min=1)).view(2, -1)
        return edges, (shares[0] + shares[1]) * 0.5

    def estimate_centroid(self, cluster_pos: Tensor, mode: str = "iou") -> tuple[Tensor, Tensor]:
        """Estimates each object's centre, as a weighted mean of the nodes that overlap it.

        Args:
            cluster_pos: The nodes' positions, floats `[N, D]`.
            mode: An overlap's weight. "iou" is its intersection over union, and "overlap" its count
                of points. "product-iou", also called "ratio-product", is its share of the node
                times its share of the object.

        Returns:
            `(pos, obj)`: the centres `[K, D]`, and the objects' ids in ascending order, int64
            `[K]`.

        >>> entries = torch.tensor([[0, 0, 1], [7, 8, 8], [3, 1, 4], [0, 1, 1]])
        >>> obj = ns.InstanceData(*entries, dense=True)  # Node, object, count and label.
        >>> obj.estimate_centroid(torch.tensor([[0.0], [5.0]]), mode="overlap")[0].tolist()
        [[0.0], [4.0]]
        """
        if mode not in self._CENTROID_MODES:
            raise ValueError(f"mode must be one of {self._CENTROID_MODES}, not {mode!r}")
        if len(cluster_pos) != len(self):
            raise ValueError(f"cluster_pos has {len(cluster_pos)} rows for {len(self)} nodes")
        nodes, weights = _ragged.owners(self.pointers, self.num_items), self.count.double()
        objects, last = consecutive_cluster(self.obj)
        a, b = (aggregate(weights, groups, "sum")[groups] for groups in (nodes, objects))
        if mode != "overlap":
            weights = weights / (a + b - weights) if mode == "iou" else weights.square() / (a * b)
        sums = aggregate(cluster_pos[nodes] * weights[:, None], objects, "sum")
        means = sums / aggregate(weights, objects, "sum")[:, None]
        return means.to(cluster_pos.dtype), self.obj.long()[last]


def ragged_value(tensors: list[Tensor]) -> Cluster | InstanceData:
    return Cluster(*tensors) if len(tensors) == 2 else InstanceData(*tensors)
