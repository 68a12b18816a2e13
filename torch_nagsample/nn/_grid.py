"""Voxel sampling as a module."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from ..data._survey import shifted_by_offset
from ..ops.group import group_by
from ..transforms import grid
from ..transforms._voxels import GridSettings, sample_grid
from . import _flat


class GridSampling3D(_flat.ModuleWithRoles):
    """`transforms.GridSampling3D` as a module, which takes and gives a dict of tensors.

    It copies its settings when it is built. To change one, build another module.

    Args:
        *args: The transform's positional arguments, of which the first is the size of a voxel.
        **kwargs: The transform's keyword arguments.
        roles: The roles of tensors by name, where they are not the defaults. A dict cannot hold the
            roles that were stated on a `Data`.

    >>> voxels = torch.jit.script(ns.nn.GridSampling3D(10.0))
    >>> voxels({"pos": torch.eye(3) * 3})["pos"]
    tensor([[1., 1., 1.]])
    """

    absolute, legacy = False, True  # For pickles that lack them.

    def __init__(self, *args: Any, roles: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(roles)
        transform = grid.GridSampling3D(*args, **kwargs)
        settings, self.absolute = transform._settings(), transform.absolute
        self.size, self.rounding, self.mode = settings.size, settings.rounding, settings.mode
        self.out_of_range, self.legacy = settings.out_of_range, settings.legacy
        self.quantize_coords = settings.quantize_coords
        self.allow_negative_coords = settings.allow_negative_coords
        # TorchScript cannot tell the type of an empty dict, and no attribute has the empty name.
        self.bins = {"": 1, **settings.bins}
        self.reductions = {"": "mean", **settings.reductions}

    def forward(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Reduces a cloud to one point for each voxel.

        Args:
            tensors: The points' tensors, as `Data.to_tensors()` gives them, with `pos` `[N, D]`.

        Returns:
            The voxels' tensors under the same names, and `grid_size`.
        """
        if "edge_index" in tensors and tensors["edge_index"].numel() > 0:
            raise ValueError("GridSampling3D cannot merge edges; remove them first")
        settings = GridSettings(
            self.size,
            self.rounding,
            self.mode,
            self.bins,
            self.out_of_range,
            self.reductions,
            self.quantize_coords,
            self.allow_negative_coords,
            self.legacy,
        )
        roles = self._roles_in([tensors])
        kinds = _flat.find_kinds(tensors, roles)
        points = _flat.table_of(tensors, kinds, "node")
        tuples = {key: tensors[key] for key in _flat.find_tuples(tensors, kinds, roles)}
        absolute: Tensor | None = None
        if self.absolute and "pos" in tensors:
            offset = tensors.get("pos_offset")
            absolute = shifted_by_offset(tensors["pos"].detach(), offset, tensors.get("batch"))
        no_data: dict[str, Tensor] = {}
        voxels, shared = sample_grid(points, roles, tuples, settings, absolute, no_data)
        out = _flat.tensors_of(voxels)
        for name, tensor in tensors.items():
            if kinds[name] != "node":
                out[name] = tensor
        out.update(shared)
        if "batch" in out and "ptr" in out:
            out["ptr"] = group_by(out["batch"], out["ptr"].size(0) - 1)[0]
        return out
