"""The points near others."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_nodes, as_real, expect
from ._fake import fake, indices, unknown_length


def radius_nodes(
    pos: Tensor,
    seeds: Tensor | int | list[int],
    r: float | int,
    batch: Tensor | None = None,
    k_max: int | None = None,
    cylindrical: bool = False,
) -> tuple[Tensor, Tensor]:
    """`(idx, pointers)`: for each seed, the nodes of its batch item nearer than `r`, ascending.

    `k_max` keeps the nearest, the lower index on a tie. `cylindrical` ignores z.

    >>> pos = torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]])
    >>> ns.radius_nodes(pos, seeds=torch.tensor([0, 2]), r=1.5)
    (tensor([0, 1, 2]), tensor([0, 2, 3]))
    """
    if not torch.jit.is_scripting():
        expect(Tensor, pos=pos, batch=batch)
        expect(float, r=r)
        expect(int, k_max=k_max)
    centres = as_nodes(seeds, "seeds", pos.device)
    return torch.ops.nagsample.radius_nodes(pos, centres, as_real(r), batch, k_max, cylindrical)


@fake("radius_nodes")
def _fake_radius_nodes(pos: Tensor, seeds: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return indices(pos, unknown_length()), indices(pos, seeds.numel() + 1)
