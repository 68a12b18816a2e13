"""Transforms that move a container to a device."""

from typing import Any

import torch

from ..data.nag import NAG
from .base import Transform


class DataTo(Transform):
    """`data.to(device)`.

    >>> T.DataTo("cpu")(ns.Data(pos=torch.eye(3))).device
    device(type='cpu')
    """

    def __init__(self, device: torch.device | str) -> None:
        try:
            self.device = torch.device(device)
        except RuntimeError as error:
            raise ValueError(f"device is {device!r}: {error}") from None

    def _process(self, data: Any) -> Any:
        return data.to(self.device)


class NAGTo(DataTo):
    """`nag.to(device)`.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGTo("cpu")(nag).device
    device(type='cpu')
    """

    _IN_TYPE = NAG
