"""What all containers do by applying one function to each of their tensors."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from typing_extensions import Self


class Movable:
    def _map(self, function: Callable[[Tensor], Tensor]) -> "Self":
        raise NotImplementedError

    def equal(self, other: object) -> bool:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: _portable(value) for name, value in vars(self).items()}

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Self":
        """Copies the container to a device. Tensors that are there already are shared.

        Args:
            device: The device. To change types, use the `Cast` transform.
            non_blocking: As for `torch.Tensor.to`.

        Returns:
            A container of the same class.

        >>> ns.Data(x=torch.ones(2)).to("cpu").device
        device(type='cpu')
        """
        if isinstance(device, torch.dtype):
            raise TypeError(f"to() takes a device, not {device}; the Cast transform changes types")
        return self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def cpu(self) -> "Self":
        """Copies the container to the CPU. Tensors that are there already are shared.

        Returns:
            A container of the same class.

        >>> ns.Data(x=torch.ones(2)).cpu().device
        device(type='cpu')
        """
        return self.to("cpu")

    def cuda(
        self, device: torch.device | str | int | None = None, non_blocking: bool = False
    ) -> "Self":
        """Copies the container to a GPU. Tensors that are there already are shared.

        Args:
            device: The GPU, by default the current one.
            non_blocking: As for `torch.Tensor.to`.

        Returns:
            A container of the same class.

        >>> data = ns.Data(x=torch.ones(2))
        >>> data = data.cuda() if torch.cuda.is_available() else data
        """
        return self.to("cuda" if device is None else device, non_blocking)

    def pin_memory(self) -> "Self":
        """Copies the container to page-locked memory. A DataLoader with `pin_memory=True` calls
        this.

        Returns:
            A container of the same class.

        >>> data = ns.Data(x=torch.ones(2))
        >>> data = data.pin_memory() if torch.cuda.is_available() else data
        """
        return self._map(lambda tensor: tensor.pin_memory())

    def clone(self) -> "Self":
        """Copies the container and each of its tensors.

        Returns:
            A container of the same class, which shares no tensor with this one.

        >>> data = ns.Data(x=torch.ones(2))
        >>> data.clone().x.zero_(), data.x
        (tensor([0., 0.]), tensor([1., 1.]))
        """
        return self._map(lambda tensor: tensor.clone())

    def detach(self) -> "Self":
        """Detaches every tensor from the autograd graph.

        Returns:
            A container of the same class, whose tensors share their memory with this one's.

        >>> ns.Data(x=torch.ones(2, requires_grad=True)).detach().x
        tensor([1., 1.])
        """
        return self._map(lambda tensor: tensor.detach())


def as_unsigned(signed: Tensor, dtype: torch.dtype) -> Tensor:
    """Restores what `_Unsigned` pickled. Stored pickles name this function, so it stays here."""
    return signed.view(dtype)


class _Unsigned:
    """Plain pickle cannot load torch's wider unsigned types."""

    SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}  # noqa: RUF012

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return as_unsigned, (self.tensor.view(self.SIGNED[self.tensor.dtype]), self.tensor.dtype)


def _portable_tensor(tensor: Tensor) -> Any:
    if type(tensor) is not Tensor or tensor.layout != torch.strided or tensor.requires_grad:
        return tensor
    # A view would take along all that it is a view of.
    if tensor.untyped_storage().nbytes() > tensor.nbytes:
        tensor = tensor.clone()
    return _Unsigned(tensor) if tensor.dtype in _Unsigned.SIGNED else tensor


def _portable(value: Any) -> Any:
    return map_tensors(value, _portable_tensor, enters=False)


def map_tensors(value: Any, function: Callable[[Tensor], Any], enters: bool = True) -> Any:
    """Applies `function` to each tensor in `value`, also inside lists, tuples and dicts, which it
    copies. With `enters`, it does so inside our containers too."""
    if isinstance(value, Tensor):
        return function(value)
    if enters and isinstance(value, Movable):
        return value._map(function)
    if type(value) in (list, tuple):
        return type(value)(map_tensors(entry, function, enters) for entry in value)
    if type(value) is dict:
        return {key: map_tensors(entry, function, enters) for key, entry in value.items()}
    return value


def same(a: Any, b: Any) -> bool:
    """Whether two values are equal in type, shape and content, on any devices. NaN equals NaN."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        if a.dtype != b.dtype or a.shape != b.shape:
            return False
        b = b.to(a.device)
        return torch.equal(a, b) or bool(((a == b) | ((a != a) & (b != b))).all())
    if type(a) is not type(b):
        return False
    if isinstance(a, Movable):
        return a.equal(b)
    if isinstance(a, (list, tuple)):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    return bool(a == b or (a != a and b != b))
