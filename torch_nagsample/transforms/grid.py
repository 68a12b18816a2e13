"""Transforms that keep one point of each voxel."""

import warnings
from collections.abc import Mapping, Sequence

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
from ._voxels import GridSettings, as_coords, sample_grid
from .base import IndexSampler, Transform

_REDUCTIONS = ("sum", "mean", "min", "max", "first", "last", "vote")


class GridSampling3D(Transform):
    """Reduces a cloud to one point for each voxel. Batch items never share a voxel.

    In mode "mean", each attribute is reduced as its role says, and the keys in `hist_key` become
    histograms of `hist_size` bins. In mode "last", one random member gives them all. `sub` and
    `obj` always gather every member, and references are dropped. `reduce` gives a key any reduction
    of `aggregate`. With `absolute`, the cells lie on `pos + pos_offset`, and so are the same for
    all the files of a survey. `chunk_size` is unused; Superpoint Transformer's lists pass it.

    >>> cloud = ns.Data(pos=torch.eye(3), y=torch.tensor([0, 2, 2]), sub=torch.arange(3))
    >>> voxels = T.GridSampling3D(10, hist_key="y", hist_size=3)(cloud)
    >>> voxels.y, voxels.sub.points
    (tensor([[1, 0, 2]]), tensor([0, 1, 2]))
    """

    absolute = False  # For pickles that lack it.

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
    ) -> None:
        self.absolute = _check.flag("absolute", absolute)
        self.size = _check.each(_check.positive, "size", size)
        self.quantize_coords = _check.flag("quantize_coords", quantize_coords)
        self.mode = _check.choice("mode", mode, ("mean", "last"))
        self.bins = _bins(hist_key, hist_size)
        self.inplace = _check.flag("inplace", inplace)
        self.verbose = _check.flag("verbose", verbose)
        self.allow_negative_coords = _check.flag("allow_negative_coords", allow_negative_coords)
        if chunk_size is not None:
            _check.integer("chunk_size", chunk_size)
        self.rounding = _check.choice("rounding", rounding, ("nearest", "floor"))
        if not isinstance(reduce or {}, Mapping):
            raise TypeError(f"reduce must map keys to reductions, not {reduce!r}")
        self.reduce = {
            _check.key("reduce", key): _check.choice(f"reduce[{key!r}]", how, _REDUCTIONS)
            for key, how in (reduce or {}).items()
        }
        self.hist_out_of_range = _check.choice(
            "hist_out_of_range", hist_out_of_range, ("error", "ignore", "last")
        )

    def _settings(self) -> GridSettings:
        return GridSettings(
            self.size if isinstance(self.size, list) else [self.size],
            self.rounding,
            self.mode,
            self.bins,
            self.hist_out_of_range,
            self.reduce,
            self.quantize_coords,
            self.allow_negative_coords,
        )

    def _process(self, data: Data) -> Data:
        data._check_lengths()
        if data.num_edges > 0:
            raise ValueError(
                f"GridSampling3D cannot merge edges, but edge_index has {data.num_edges}; "
                "remove them first"
            )
        points, tuples = table_of(data, "node"), data._tuple_keys()
        if "withheld" in points.dense and (count := int(data.withheld.count_nonzero())):
            warnings.warn(
                f"GridSampling3D merges {count} withheld points with the others; leave them out "
                "with data.select(data.withheld == 0)",
                stacklevel=4,
            )
        absolute = absolute_positions(data) if self.absolute else None
        voxels, grid_size = sample_grid(
            points, data._roles, tuples, self._settings(), absolute, no_data_masks(data)
        )
        out = data._with_nodes(values_of(voxels))
        for key in tuples:
            out._remove(key)
        for key in self.bins if self.mode == "mean" else ():
            if key in voxels.dense and key not in self.reduce and out.role(key) != "count":
                out._roles[key] = "count"
        if out._num_nodes is not None:
            out.num_nodes = len(out.pos)
        out.set("grid_size", grid_size, "global")
        if isinstance(out, Batch):
            out._share_among_items("grid_size")
            out = regroup(out, group_by(out.batch, out.num_graphs)[0], None, out._object_shifts)
        if self.verbose:
            print(f"GridSampling3D: {data.num_nodes} points -> {out.num_nodes} voxels")
        if not self.inplace:
            return out
        vars(data).update(vars(out))
        return data


def _bins(hist_key: str | Sequence[str] | None, hist_size: object) -> dict[str, int]:
    keys = _check.keys("hist_key", hist_key)
    if not keys:
        return {}
    if hist_size is None:
        raise ValueError(f"hist_size must be given with hist_key={hist_key!r}, but is None")
    sizes = _check.each(_check.integer, "hist_size", hist_size, 1)
    sizes = sizes if isinstance(sizes, list) else [sizes] * len(keys)
    if len(sizes) != len(keys):
        raise ValueError(f"hist_size is {hist_size}, but needs an entry for each of {keys}")
    return dict(zip(keys, sizes))


class QuantizePointCoordinates(IndexSampler):
    """Keeps the last level-0 point of each voxel, and stores its cell as int32 `coords`.

    Does nothing where `size` is 0 or less.

    >>> T.QuantizePointCoordinates(0.5)(ns.Data(pos=torch.eye(3))).coords.tolist()
    [[2, 0, 0], [0, 2, 0], [0, 0, 2]]
    """

    _IN_TYPE = NAG

    def __init__(self, size: float, allow_negative_coords: bool = False) -> None:
        self.size = _check.number("size", size)
        self.allow_negative_coords = _check.flag("allow_negative_coords", allow_negative_coords)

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
        level.put("coords", as_coords(cells[voxels[kept]], self.allow_negative_coords))
