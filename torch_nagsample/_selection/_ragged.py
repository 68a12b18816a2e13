"""A list of values for each node, as `[pointers, values, ...]` in CSR form."""

import torch
from torch import Tensor

from ..ops.group import aggregate, group_by, instance_overlaps
from ..ops.select import gather_rows, gather_segments, segment_owners


def pointers_of(sizes: Tensor) -> Tensor:
    return torch.cat([sizes.new_zeros(1, dtype=torch.long), sizes.cumsum(0)])


def owners(pointers: Tensor, count: int, trusted: bool = False) -> Tensor:
    """The segment of each of the `count` values. `trusted` spares a GPU the wait for a check, and
    is for pointers that were just computed."""
    return segment_owners(pointers, count, trusted)


def parents_of(pointers: Tensor, points: Tensor) -> Tensor:
    """Each child's parent, from a Cluster's tensors."""
    count = points.size(0)
    points = points.long()
    bounds, order = group_by(points.clamp(0, count), count + 1)
    if bool(((points < 0) | (bounds[1:-1] == bounds[:-2])).any()):
        raise ValueError(
            f"the points of sub are not a permutation of the {count} nodes below, "
            "so they give no super_index"
        )
    return gather_rows([owners(pointers, count)], order)[0]


def select(ragged: list[Tensor], idx: Tensor) -> list[Tensor]:
    pointers, positions = gather_segments(ragged[0], ragged[1].size(0), idx)
    return [pointers] + gather_rows(ragged[1:], positions)


def merge_instances(instances: list[Tensor], index: Tensor, groups: int | None) -> list[Tensor]:
    """The instances of the groups that `index` puts the nodes in."""
    group = gather_rows([index], owners(instances[0], instances[1].size(0)))[0]
    pointers, obj, count, y = instance_overlaps(
        group, instances[1], instances[2], instances[3], groups
    )
    return [pointers, obj, count, y]


def object_shifts(obj: Tensor, item: Tensor, items: int) -> Tensor:
    """For each batch item, the sum of `max + 1` over the object ids of those before it."""
    return pointers_of(aggregate(obj.long() + 1, item, "max", items))[:-1]


def join_shifted(indices: list[Tensor], shifts: list[int]) -> Tensor:
    """Concatenates indices along their last dimension, each raised by its shift."""
    return torch.cat([part.long() + shifts[i] for i, part in enumerate(indices)], dim=-1)


def infer_object_shifts(objects: list[Tensor], ptr: Tensor) -> Tensor:
    """Recovers each item's shift of object ids, for a batch that did not record it.

    `objects` is InstanceData's tensors, or `[plain ids]`. In a shifted batch each item's ids follow
    those of the items before it. If they do not, they were never shifted, and the result is zeros.
    """
    if len(objects) == 1:
        ends, bounds = objects[0].long() + 1, ptr
    else:
        ends, bounds = objects[1].long() + 1, gather_rows([objects[0]], ptr)[0]
    item = owners(bounds, ends.size(0))
    reached = aggregate(ends, item, "max", ptr.size(0) - 1).cummax(0)[0]
    shifts = torch.cat([reached.new_zeros(1), reached])[:-1]
    # The id -1, for no object, is shifted too, so it lies just below its item's shift.
    return shifts * (ends >= shifts.index_select(0, item)).all()


def flat_names(key: str, parts: int) -> list[str]:
    """The names that `to_tensors` gives the tensors of a Cluster (2 parts) or InstanceData (4)."""
    fields = ["pointers", "points"] if parts == 2 else ["pointers", "obj", "count", "y"]
    return [key + "_" + field for field in fields]


def ragged_parts(names: list[str]) -> dict[str, int]:
    """The Clusters and InstanceData among these names of tensors, each with its count of parts."""
    found: dict[str, int] = {}
    for name in names:
        if name.endswith("_pointers"):
            key = name[: -len("_pointers")]
            for parts in [2, 4]:
                if all([flat in names for flat in flat_names(key, parts)]):  # noqa: C419
                    found[key] = parts
    return found
