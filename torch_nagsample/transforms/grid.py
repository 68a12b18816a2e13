"""Transforms that keep one point of each voxel."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._selection._selection import Selection
from ..data._items import regroup
from ..data._lazy import table_of, values_of
from ..data._survey import absolute_positions, no_data_masks
from ..data.data import Batch, Data
from ..data.nag import NAG
from ..ops.group import aggregate, group_by
from ..ops.voxel import voxelize
from . import _check
from ._check import FLAG, KEYS, LEGACY, NUMBER, Setting
from ._voxels import GridSettings, as_coords, sample_grid
from .base import IndexSampler, Transform

_REDUCTIONS = ("sum", "mean", "min", "max", "first", "last", "vote")


def _reductions(name: str, reduce: Any) -> dict[str, str]:
    if not isinstance(reduce or {}, Mapping):
        raise TypeError(f"{name} must map keys to reductions, not {reduce!r}")
    return {
        _check.key(name, key): _check.choice(f"{name}[{key!r}]", how, _REDUCTIONS)
        for key, how in (reduce or {}).items()
    }


class GridSampling3D(Transform):
    """Reduces a cloud to one point for each voxel.

    Batch items never share a voxel, nor do withheld LAS points share one with valid points. `sub`
    and `obj` list all of a voxel's members. References to points, such as `face`, then name those
    points' voxels. Edges are an error.

    Args:
        size: The side of a voxel, or a side for each axis.
        quantize_coords: Whether to store each voxel's cell in `coords`, as `[voxels, 3]` of int32.
        mode: "mean" reduces each attribute as its role says. "last" takes them all from one
            random member.
        hist_key: The label attributes that become `[voxels, bins]` histograms in mode "mean".
        hist_size: Their number of bins, or a number for each.
        inplace: Whether to replace the input's attributes.
        verbose: Whether to print the numbers of points and voxels.
        allow_negative_coords: If False, the `coords` of each batch item are shifted to start at 0.
        chunk_size: Unused. Superpoint Transformer's lists pass it.
        rounding: "nearest" centres the voxels on multiples of `size`, and "floor" starts them
            there.
        reduce: For some attributes, the reduction of `aggregate` to use whatever their role.
        hist_out_of_range: A label outside the bins is an "error", is left out ("ignore"), or
            counts in the "last" bin.
        absolute: Whether the voxels lie on `pos + pos_offset`, and so are the same for all files
            of a survey.
        legacy: Whether a `y` with several columns becomes the number of its largest summed column,
            as in Superpoint Transformer. Otherwise integers are summed and floats averaged.

    Returns:
        A call gives a `Data` with a row for each voxel, and with `grid_size`.

    >>> cloud = ns.Data(pos=torch.eye(3), y=torch.tensor([0, 2, 2]), sub=torch.arange(3))
    >>> voxels = T.GridSampling3D(10, hist_key="y", hist_size=3)(cloud)
    >>> voxels.y, voxels.sub.points
    (tensor([[1, 0, 2]]), tensor([0, 1, 2]))
    """

    size = Setting(_check.positive).or_list()
    quantize_coords = inplace = verbose = allow_negative_coords = FLAG
    mode = Setting(_check.choice, ("mean", "last"))
    hist_key = KEYS
    hist_size = Setting(_check.integer, 1).or_list().or_none()
    rounding = Setting(_check.choice, ("nearest", "floor"))
    reduce = Setting(_reductions)
    hist_out_of_range = Setting(_check.choice, ("error", "ignore", "last"))
    absolute = Setting(_check.flag, in_old_pickles=False)
    legacy = LEGACY

    def __init__(
        self,
        size: float | Sequence[float],
        quantize_coords: bool = False,
        mode: str = "mean",
        hist_key: str | Sequence[str] | None = None,
        hist_size: int | Sequence[int] | None = None,
        inplace: bool = False,
        verbose: bool = False,
        *,
        allow_negative_coords: bool = True,
        chunk_size: int | None = None,
        rounding: str = "nearest",
        reduce: Mapping[str, str] | None = None,
        hist_out_of_range: str = "error",
        absolute: bool = False,
        legacy: bool = False,
    ) -> None:
        self.size, self.quantize_coords, self.mode = size, quantize_coords, mode
        self.hist_key, self.hist_size = hist_key, hist_size
        self.inplace, self.verbose, self.rounding = inplace, verbose, rounding
        self.allow_negative_coords, self.reduce = allow_negative_coords, reduce
        self.hist_out_of_range, self.absolute, self.legacy = hist_out_of_range, absolute, legacy
        self._bins()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "hist_key" not in state:  # Before 0.4, both were in one dict.
            bins = vars(self).pop("bins")
            self.hist_key, self.hist_size = list(bins), list(bins.values())

    def _bins(self) -> dict[str, int]:
        keys, sizes = self.hist_key, self.hist_size
        if not keys:
            return {}
        if sizes is None:
            raise ValueError(f"hist_size must be given with hist_key={keys!r}, but is None")
        if isinstance(sizes, list) and len(sizes) != len(keys):
            raise ValueError(f"hist_size is {sizes}, but needs an entry for each of {keys}")
        return dict(zip(keys, sizes if isinstance(sizes, list) else [sizes] * len(keys)))

    def _settings(self) -> GridSettings:
        return GridSettings(
            self.size if isinstance(self.size, list) else [self.size],
            self.rounding,
            self.mode,
            self._bins(),
            self.hist_out_of_range,
            self.reduce,
            self.quantize_coords,
            self.allow_negative_coords,
            self.legacy,
        )

    def _process(self, data: Data) -> Data:
        data._check_lengths()
        if data.num_edges > 0:
            raise ValueError(
                f"GridSampling3D cannot merge edges, but edge_index has {data.num_edges}; "
                "remove them first"
            )
        points, tuples = table_of(data, "node"), {key: data[key] for key in data._tuples()}
        absolute = absolute_positions(data) if self.absolute else None
        voxels, shared = sample_grid(
            points, data._roles, tuples, self._settings(), absolute, no_data_masks(data)
        )
        out = data._with_nodes(values_of(voxels))
        for key, value in shared.items():
            out._put(key, value, "global")
        for key in self.hist_key if self.mode == "mean" else ():
            if key in voxels.dense and key not in self.reduce and out.role(key) != "count":
                out._roles[key] = "count"
        if out._num_nodes is not None:
            out.num_nodes = len(out.pos)
        if isinstance(out, Batch):
            out._share_among_items("grid_size")
            out = regroup(out, group_by(out.batch, out.num_graphs)[0], None, out._object_shifts)
        if self.verbose:
            print(f"GridSampling3D: {data.num_nodes} points -> {out.num_nodes} voxels")
        if not self.inplace:
            return out
        vars(data).update(vars(out))
        return data


class QuantizePointCoordinates(IndexSampler):
    """Keeps the last point of each voxel on level 0, and stores its cell, for sparse convolutions.

    Args:
        size: The side of a voxel. 0 or less turns the step off.
        allow_negative_coords: If False, the cells of each batch item are shifted to start at 0.

    Returns:
        A call gives the NAG with those points, and their `coords` as `[points, 3]` of int32.

    >>> T.QuantizePointCoordinates(0.5)(ns.Data(pos=torch.eye(3))).coords.tolist()
    [[2, 0, 0], [0, 2, 0], [0, 0, 2]]
    """

    size = NUMBER
    allow_negative_coords = FLAG
    _IN_TYPE = NAG

    def __init__(self, size: float, allow_negative_coords: bool = False) -> None:
        self.size, self.allow_negative_coords = size, allow_negative_coords

    def _sample(self, selection: Selection) -> None:
        if self.size <= 0:
            return
        level = selection.level(selection.position(0, "the level of the points"))
        pos = level.get("pos")
        if pos is None:
            raise ValueError("level 0 has no pos")
        voxels, cells = voxelize(pos, self.size, level.batch())
        points = torch.arange(level.size, device=level.device)
        last = aggregate(points, voxels, "last", len(cells))
        kept = (last[voxels] == points).nonzero()[:, 0]
        selection.select(0, kept, ascending=True)
        coords = as_coords(cells[voxels[kept]], self.allow_negative_coords, level.batch())
        level.put("coords", coords)
