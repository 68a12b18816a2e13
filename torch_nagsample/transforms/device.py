"""Transforms that move a container to a device."""

from typing import Any

import torch

from ..data.nag import NAG
from ._check import Setting
from .base import Transform


def _device(name: str, value: Any) -> torch.device:
    try:
        return torch.device(value)
    except RuntimeError as error:
        raise ValueError(f"{name} is {value!r}: {error}") from None


class DataTo(Transform):
    """Moves a `Data` to a device.

    Args:
        device: A `torch.device` or its name.

    Returns:
        A call gives `data.to(device)`.

    >>> T.DataTo("cpu")(ns.Data(pos=torch.eye(3))).device
    device(type='cpu')
    """

    device = Setting(_device)

    def __init__(self, device: torch.device | str) -> None:
        self.device = device

    def _process(self, data: Any) -> Any:
        return data.to(self.device)


class NAGTo(DataTo):
    """Moves a NAG to a device.

    Args:
        device: A `torch.device` or its name.

    Returns:
        A call gives `nag.to(device)`.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGTo("cpu")(nag).device
    device(type='cpu')
    """

    _IN_TYPE = NAG
