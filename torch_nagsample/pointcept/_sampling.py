"""Pointcept's steps that choose points or keys."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..ops.geometry import join_columns
from ..ops.group import consecutive_cluster, group_by
from ..ops.memory import concatenated, converted
from ..ops.neighbors import nearest_to
from ..ops.sample import random_subset, sparse_sample
from ..ops.select import gather_rows
from ..ops.voxel import voxelize
from ._arrays import Cloud, Step, bounds, draw_seed, holds_vectors, rows_of, tensor_of

# The keys that a selection cuts, unless `index_valid_keys` names others.
_POINT_KEYS = "coord", "color", "normal", "superpoint", "strength", "segment", "instance"


def _selected(data: Cloud, idx: Tensor) -> Cloud:
    """The rows `idx` of each key that has a row for each point."""
    return rows_of(data, data.setdefault("index_valid_keys", list(_POINT_KEYS)), idx)


def _with_labelled(data: Cloud, idx: Tensor) -> tuple[Tensor, Tensor]:
    """Adds the points of `sampled_index` to a selection, and renumbers that key.

    Returns the new selection, and the place in it of each point of `idx`.
    """
    both = torch.cat([idx, torch.tensor(np.ravel(data["sampled_index"]), dtype=torch.long)])
    places, distinct = consecutive_cluster(both)
    data["sampled_index"] = places[len(idx) :].unique().numpy()
    return both[distinct], places[: len(idx)]


def _nearest_rows(coord: np.ndarray, centre: np.ndarray, count: int) -> Tensor:
    return nearest_to(tensor_of(coord), centre.tolist(), count)


class RandomDropout(Step):
    def knows_options(self) -> bool:
        return 0 <= self.dropout_ratio <= 1

    def run(self, data: Cloud) -> Cloud:
        if random.random() < self.dropout_application_ratio:
            count = len(data["coord"])
            idx = random_subset(count, int(count * (1 - self.dropout_ratio)), draw_seed())
            if "sampled_index" in data:
                idx = _with_labelled(data, idx)[0]
            data |= _selected(data, idx)
        return data


def _members_in_turn(inverse: Tensor, cells: int) -> Iterator[Tensor]:
    """Turn i has member `i % size` of each cell, until the fullest cell has given all of its."""
    pointers, members = group_by(inverse, cells)
    starts, ends = pointers.numpy()[:-1], pointers.numpy()[1:]
    sizes, at = ends - starts, starts.copy()
    for _ in range(sizes.max()):
        yield gather_rows([members], torch.from_numpy(at))[0]
        at += 1
        at -= sizes * (at == ends)


class GridSample(Step):
    def knows_options(self) -> bool:
        return self.mode in ("train", "test") and np.shape(self.grid_size) in ((), (1,), (3,))

    def run(self, data: Cloud) -> Cloud | list[Cloud]:
        coord, size = data["coord"], np.array(self.grid_size)
        # Points on the border of a cell depend on the type of the division, which NumPy 2 widens.
        scaled_corner = bounds(coord)[:1] / size
        pos = converted(tensor_of(coord), torch.from_numpy(scaled_corner).dtype)
        inverse, cells = voxelize(pos, size.ravel().tolist(), rounding="floor")
        corner = np.floor(scaled_corner).astype(np.int64)
        if self.return_grid_coord or self.return_displacement:
            for column, least in zip(cells.numpy().T, corner[0]):
                column -= least

        if self.mode == "test":
            return [
                self._fragment(data, idx, inverse, cells, corner)
                for idx in _members_in_turn(inverse, len(cells))
            ]
        idx = sparse_sample(inverse, 1, 1, seed=draw_seed())[0]
        if "sampled_index" in data:
            idx, places = _with_labelled(data, idx)
            cells, inverse = cells[inverse[idx]], places[inverse]
        data |= self._sample(data, idx, cells, corner)
        if self.return_inverse:
            data["inverse"] = inverse.numpy()
        return data

    def _fragment(
        self, data: Cloud, idx: Tensor, inverse: Tensor, cells: Tensor, corner: np.ndarray
    ) -> Cloud:
        """Its new arrays are its own, as the steps that follow may write to them."""
        fragment = data | self._sample(data, idx, cells, corner) | {"index": idx.numpy()}
        if self.return_grid_coord:
            fragment["grid_coord"] = concatenated([cells]).numpy()
        if self.return_inverse:
            fragment["inverse"] = concatenated([inverse]).numpy()
        return fragment

    def _sample(self, data: Cloud, idx: Tensor, cells: Tensor, corner: np.ndarray) -> Cloud:
        """The keys that change when the rows `idx` are kept, which are in `cells`."""
        size, sample, added = np.array(self.grid_size), _selected(data, idx), {}
        if "frame_pcd_offset" in data:
            frames = self._recompute_offsets(data["frame_pcd_offset"], idx.numpy())
            sample["frame_pcd_offset"] = frames
        if self.return_min_coord:
            sample["min_coord"] = corner * size
        if self.return_grid_coord:
            added["grid_coord"] = cells.numpy()
        if self.return_displacement:
            kept = rows_of(data, ["coord", "normal"], idx)
            offsets = kept["coord"] / size - corner - cells.numpy() - 0.5
            if self.project_displacement:
                offsets = (offsets * kept["normal"]).sum(1, keepdims=True)
            added["displacement"] = offsets
        listed = list(dict.fromkeys([*data["index_valid_keys"], *added]))
        return sample | added | {"index_valid_keys": listed}


class SphereCrop(Step):
    def knows_options(self) -> bool:
        return self.mode in ("random", "center")

    def run(self, data: Cloud) -> Cloud:
        coord, count = data["coord"], len(data["coord"])
        most = self.point_max if self.sample_rate is None else int(self.sample_rate * count)
        if count > most:
            centre = coord[np.random.randint(count) if self.mode == "random" else count // 2]
            data |= _selected(data, _nearest_rows(coord, centre, most))
        return data


class MultiViewGenerator(Step):
    """Pointcept's call chooses the centres, and runs each view's own steps."""

    def knows_options(self) -> bool:
        return not getattr(self, "if_frame_selected", False)

    def get_view(
        self, point: Cloud, center: np.ndarray, scale: Any, if_enc2d: bool = False, **frames: Any
    ) -> Cloud:
        coord = point["coord"]
        most = min(self.max_size, len(coord))
        # Pointcept has a rule of its own for a view that might be empty.
        if not (self.knows_options() and holds_vectors(coord) and min(scale) * most >= 1):
            return super().get_view(point, center, scale, if_enc2d, **frames)
        size = self.enc2d_max_size if if_enc2d else int(np.random.uniform(*scale) * most)
        idx = _nearest_rows(coord, center, size)
        whole = [key for key in (*self.static_view_keys, "index_valid_keys") if key in point]
        view = rows_of(point, [key for key in self.view_keys if key not in whole], idx)
        return {"index": idx.numpy()} | view | {key: point[key] for key in whole}


def _side_by_side(parts: list[Tensor]) -> Tensor:
    if parts and all(part.dim() == 2 and not part.requires_grad for part in parts):
        return join_columns(parts)
    return torch.cat(parts, dim=1)


class Collect(Step):
    """Pointcept loops over the rows of `coord` for an `offset`, even where no key names it."""

    def knows_options(self) -> bool:
        return "offset" not in self._kept_keys()

    def _kept_keys(self) -> list[str]:
        return [self.keys] if isinstance(self.keys, str) else self.keys

    def __call__(self, data: Cloud) -> Cloud:
        if not self.knows_options():
            return super().__call__(data)
        kept = {key: data[key] for key in self._kept_keys()}
        for name, key in self.offset_keys.items():
            kept[name] = torch.tensor([len(data[key])])
        for name, keys in self.kwargs.items():
            kept[name.replace("_keys", "")] = _side_by_side([data[key].float() for key in keys])
        return kept
