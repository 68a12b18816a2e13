"""What the network sees of a NAG. Stored models were trained on these very columns, so a change
here needs a new format of the model's file."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from .._selection._roles import letters
from ..data._survey import no_data_masks
from ..data._types import cast_colors
from ..data.data import Data
from ..data.nag import NAG
from ..ops.geometry import describe_shapes
from ..ops.neighbors import nearest_neighbors

# What a scanner may have recorded, with its count of columns. Geometry is always used.
SENSORS = {"intensity": 1, "returns": 3, "rgb": 3, "nir": 1}
_RETURN_FIELDS = ["return_number", "number_of_returns"]
GEOMETRY_COLUMNS, SEGMENT_COLUMNS = 15, 8
_SHAPES = ["linearity", "planarity", "scattering", "verticality"]
_EXTENTS = ["log_length", "log_surface", "log_volume", "log_size"]
_FOR_EDGES = ["normal", *_EXTENTS, "edge_index", "edge_attr"]
_NEIGHBOURS_ON_THE_MAP, _NEIGHBOURS_IN_A_PATCH = 12, 6
# About the noise of a scanner, in metres. Smaller lengths say nothing.
_NOISE = 0.005
# Heights are resolved to this share of the preset's `ground_scale`: 10 cm from the air.
_FINEST_HEIGHT = 1 / 200
# Intensities whose mean is this many deviations from the model's are on another scanner's scale.
_MOST_DEVIATIONS = 4


class Scaling(NamedTuple):
    """For each column of a feature, what the training data had."""

    mean: list[float]
    deviation: list[float]


def fields_of(sensor: str) -> list[str]:
    return _RETURN_FIELDS if sensor == "returns" else [sensor]


def spelled(field: str, keys: Iterable[str]) -> str | None:
    """The key that names this field, as each program spells LAS's fields its own way."""
    return next((key for key in keys if letters(key) == letters(field)), None)


def _field(voxels: Data, field: str, is_void: Mapping[str, Tensor]) -> Tensor | None:
    """A field as `[voxels, columns]` of floats, with NaN for no-data. One that is 0 throughout
    gives None, since that is how LAS says that it was not recorded."""
    if (key := spelled(field, voxels.keys())) is None:
        return None
    values = voxels[key]
    if field in ("rgb", "nir") and voxels.role(key) == "color":
        values = cast_colors(key, values, voxels._role(key), torch.float32)
    values = values.float().reshape(len(values), -1)
    values = values.where(values.isfinite(), math.nan)
    if key in is_void:
        values = values.masked_fill(is_void[key][:, None], math.nan)
    return values if values.nan_to_num().any() else None


def sensor_columns(voxels: Data, sensors: Collection[str]) -> dict[str, Tensor]:
    """The unscaled columns of those of the sensors that the voxels have."""
    is_void, columns = no_data_masks(voxels), {}
    for sensor in sensors:
        found = [_field(voxels, field, is_void) for field in fields_of(sensor)]
        parts = [part for part in found if part is not None]
        if len(parts) < len(found):
            continue
        if sensor == "returns":  # The returns before this one, those after it, and any other.
            number, count = parts
            others = torch.cat([number - 1, count - number, count - 1], 1)
            parts = [others.clamp(min=0).minimum(others.new_tensor([2, 2, 1]))]
        columns[sensor] = parts[0].asinh() if sensor == "intensity" else parts[0]
    return columns


def _scaled(sensor: str, values: Tensor, scaling: Scaling) -> Tensor:
    """No-data becomes 0, which is the mean. Training hides features in the same way."""
    values = (values - values.new_tensor(scaling.mean)) / values.new_tensor(scaling.deviation)
    if sensor == "intensity" and values.nanmean().abs() > _MOST_DEVIATIONS:
        warnings.warn(
            "some intensities are on another scale than those that the model learned from, so "
            "their points are labelled without them",
            stacklevel=1,
        )
        return torch.zeros_like(values)
    return values.nan_to_num(0).clamp(-5, 5)


def _patches(pos: Tensor, squared_on_the_map: Tensor) -> list[Tensor]:
    """Describes each voxel's few nearest neighbours. The preset's shapes are of many more, which in
    a sparse survey span a whole roof. A roof's patch is thin at any density, unlike a crown's."""
    near, squared = nearest_neighbors(pos, _NEIGHBOURS_IN_A_PATCH)
    shapes = describe_shapes(pos, near, adds_self=True, k_min=1)
    thickness = (shapes["scattering"] * shapes["length"] + _NOISE).log().flatten() + 3.5
    around = thickness[near].where(near >= 0, thickness[:, None])
    in_space, on_the_map = (
        (own[:, _NEIGHBOURS_IN_A_PATCH - 1].clamp(min=0).sqrt() + _NOISE).log()
        for own in (squared, squared_on_the_map)
    )
    verticality = 4 * shapes["verticality"] - 1
    return [
        thickness,
        around.amin(1),
        around.mean(1),
        verticality,
        2 * (in_space - on_the_map) - 0.5,
    ]


def _geometry(voxels: Data) -> Tensor:
    """Each voxel's shape, and its height above the ground and among its neighbours on the map."""
    height = voxels.elevation.reshape(-1).float() / _FINEST_HEIGHT
    near, squared = nearest_neighbors(voxels.pos[:, :2].contiguous(), _NEIGHBOURS_ON_THE_MAP)
    rises = (height[near] - height[:, None]).masked_fill_(near < 0, 0)
    shapes = torch.column_stack([voxels[key] for key in _SHAPES]).float()
    heights = [
        2 * (height / 2).tanh() - 1,
        height.asinh() / 2 - 1,
        (height / 50).asinh() - 0.5,
        (-rises.amin(1)).asinh() / 2 - 0.5,
        rises.amax(1).asinh() / 2 - 0.5,
        (3 * rises.median(1).values).asinh() / 2,
    ]
    return torch.column_stack(
        [3 * (shapes - 0.4), *heights, *_patches(voxels.pos, squared)]
    ).float()


def described(nag: NAG, features: Mapping[str, Scaling]) -> NAG:
    """A NAG with the features in `x`, and with nothing else that the network does not need."""
    voxels = nag[0]
    columns, found = [_geometry(voxels)], sensor_columns(voxels, features)
    for sensor, scaling in features.items():
        absent = columns[0].new_zeros(voxels.num_nodes, SENSORS[sensor])
        columns.append(_scaled(sensor, found[sensor], scaling) if sensor in found else absent)
    levels = [Data(x=torch.cat(columns, 1))]
    for i in (1, 2):
        x = torch.column_stack([nag[i][key] for key in _SHAPES + _EXTENTS]).float()
        x *= x.new_tensor([3, 3, 3, 3, 1, 1, 1, 10])
        own = {key: nag[i][key] for key in ["node_size", "sub", *_FOR_EDGES]}
        levels.append(Data(x=x, **own))
    levels.append(Data(sub=nag[3].sub))
    for i, level in enumerate(levels):
        level.pos = nag[i].pos.float()
        if i < 3:
            level.super_index = nag[i].super_index
    return NAG(levels)
