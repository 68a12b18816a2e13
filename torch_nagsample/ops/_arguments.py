"""Turning Python arguments into what the operators' schemas take."""

import numbers
import reprlib
from typing import Any

import torch
from torch import Tensor

_ACCEPTED: dict[type, tuple[type, ...]] = {
    int: (int, torch.SymInt, numbers.Integral, Tensor),
    float: (float, torch.SymInt, torch.SymFloat, numbers.Real, Tensor),
}


def expect(kind: type, **arguments: Any) -> None:
    """Raises TypeError, where PyTorch's own parser would raise RuntimeError."""
    for name, value in arguments.items():
        if value is None or type(value) is kind:
            continue
        if not isinstance(value, _ACCEPTED.get(kind, kind)):
            raise TypeError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")


def as_real(value: float | int) -> float:
    return float(value) if isinstance(value, int) else value


def as_seed(seed: int | None) -> int | None:
    """torch.initial_seed() can have all 64 bits set, but a schema's integers are signed."""
    if seed is None:
        return seed
    if not torch.jit.is_scripting():
        expect(int, seed=seed)
        if isinstance(seed, numbers.Integral) and not -(2**63) <= seed < 2**63:
            return (int(seed) + 2**63) % 2**64 - 2**63
    return seed


def _as_tensor(value: Any, name: str, wanted: str, device: torch.device | str) -> Tensor:
    try:
        return torch.as_tensor(value, device=device)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must be {wanted}, not {reprlib.repr(value)}") from None


def per_axis(value: Tensor | float | int | list[float] | list[int], name: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not torch.jit.is_scripting():
        if not isinstance(value[0] if type(value) is list and len(value) == 1 else value, float):
            values = _as_tensor(value, name, "a number, or one for each axis", "cpu")
            if not values.is_floating_point():
                return values
        return torch.as_tensor(value, dtype=torch.float64, device="cpu")
    elif torch.jit.isinstance(value, list[int]):  # noqa: SIM114 (each branch has its own type)
        return torch.tensor(value)
    elif isinstance(value, int):
        return torch.tensor(value)
    elif isinstance(value, float):
        return torch.tensor(value, dtype=torch.float64)
    else:
        assert torch.jit.isinstance(value, list[float])
        return torch.tensor(value, dtype=torch.float64)


def as_nodes(nodes: Tensor | int | list[int], name: str, device: torch.device) -> Tensor:
    if isinstance(nodes, Tensor):
        return nodes
    if not torch.jit.is_scripting():
        listed = _as_tensor(nodes, name, "a node or a list of nodes", device)
        return listed if listed.numel() else listed.long()
    elif isinstance(nodes, int):
        return torch.tensor([nodes], device=device)
    else:
        return torch.tensor(nodes, dtype=torch.long, device=device)
