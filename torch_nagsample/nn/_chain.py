"""Superpoint Transformer's training chain as a module."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..transforms import NAGRestrictSize, SampleRadiusSubgraphs, SampleSegments, SampleSubNodes
from ..transforms._steps import Cap, Drop
from . import _flat
from ._chain_operator import run_as_one_operator
from ._chain_steps import Crop, Thin, run_chain


def _given(name: str, transform: Any, idle: Any) -> Any:
    if transform is not None and type(transform) is not type(idle):
        why = "; a subclass's own code would not run" if isinstance(transform, type(idle)) else ""
        raise TypeError(f"{name} must be a {type(idle).__name__} or None, not {transform!r}{why}")
    return transform or idle


class TrainingChain(_flat.ModuleWithRoles):
    """Superpoint Transformer's four sampling steps as one module, on a dict of tensors for each
    level.

    It gives what `Compose` of the same transforms does. Any step may be left out.

    It copies the steps' settings when it is built, so later changes to them have no effect. It
    refuses subclasses of the four transforms, as it would not run their code.

    Args:
        thin: Thins the points of each segment.
        crop: Crops balls around random nodes.
        drop: Drops some segments.
        cap: Caps the counts of nodes and edges.
        roles: The roles of tensors by name, where they are not the defaults. A selection renumbers
            those with the role "reference".

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> chain = torch.jit.script(ns.nn.TrainingChain(thin=T.SampleSubNodes(n_max=1, n_min=1)))
    >>> chain([level.to_tensors() for level in nag])[0]["super_index"]
    tensor([0, 1])
    """

    # Without these, TorchScript takes them for plain tuples.
    thin: Thin
    crop: Crop
    drop: Drop
    cap: Cap

    def __init__(
        self,
        thin: SampleSubNodes | None = None,
        crop: SampleRadiusSubgraphs | None = None,
        drop: SampleSegments | None = None,
        cap: NAGRestrictSize | None = None,
        *,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(roles)
        a = _given("thin", thin, SampleSubNodes(high=0, low=0))
        b = _given("crop", crop, SampleRadiusSubgraphs(k=0))
        if a.mask is not None:
            raise ValueError("thin has a mask, which fits one scene only")
        self.thin = Thin(a.high, a.low, a.n_max, a.n_min)
        self.crop = Crop(
            r=b.r or 0.0,
            i_level=b.i_level or 0,
            k=0 if b.i_level is None or b._is_off() else b.k,
            by_size=b.by_size,
            by_class=b.by_class,
            proportional=b.proportional,
            use_batch=b.use_batch,
            disjoint=b.disjoint,
            k_max=b.k_max or 0,
            cylindrical=b.cylindrical,
        )
        self.drop = _given("drop", drop, SampleSegments(ratio=0))._settings()
        self.cap = _given("cap", cap, NAGRestrictSize())._settings()
        self._settings = json.dumps([self.thin, self.crop, self.drop, self.cap])

    def forward(
        self, levels: list[dict[str, Tensor]], start_i_level: int = 0
    ) -> list[dict[str, Tensor]]:
        """Samples a NAG.

        Args:
            levels: The tensors of each level, from the lowest, as `Data.to_tensors()` gives them.
            start_i_level: The number of the first level.

        Returns:
            The tensors of each sampled level. Links are int64, and `neighbor_index` and
            `neighbor_distance` are dropped. A disjoint crop adds `batch` and `ptr`.
        """
        roles = self._roles_in(levels)
        kinds = [_flat.find_kinds(level, roles) for level in levels]
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a plain test)
            if torch.compiler.is_compiling():
                return run_as_one_operator(
                    levels, kinds, roles, start_i_level, self.crop, self._settings
                )
        return run_chain(
            levels, kinds, roles, start_i_level, self.thin, self.crop, self.drop, self.cap
        )
