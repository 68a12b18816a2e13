"""Checking Python arguments, and turning them into what the operators' schemas take."""

import functools
import inspect
import numbers
import reprlib
from collections.abc import Callable
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

# What else PyTorch takes for an argument of each type.
_ALSO_ACCEPTED: dict[type, tuple[type, ...]] = {
    int: (numbers.Integral, torch.SymInt),
    float: (numbers.Real, torch.SymInt, torch.SymFloat),
    torch.device: (str, int),
}


def _options(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)


def _fits(value: Any, kind: Any) -> bool:
    if get_origin(kind) is tuple:
        items = get_args(kind)
        is_as_long = isinstance(value, (list, tuple)) and len(value) == len(items)
        return is_as_long and all(map(_fits, value, items))
    if isinstance(kind, UnionType):
        return any(_fits(value, option) for option in get_args(kind))
    if get_origin(kind):
        (item,) = get_args(kind)
        if item is not Tensor and hasattr(value, "tolist"):
            value = value.tolist()
        return isinstance(value, (list, tuple, range)) and all(_fits(x, item) for x in value)
    if kind is bool:
        return hasattr(value, "__bool__")
    if kind in (int, float) and isinstance(value, Tensor):
        return value.numel() == 1 and (kind is float or not value.is_floating_point())
    return isinstance(value, (kind, *_ALSO_ACCEPTED.get(kind, ())))


def _check(name: str, value: Any, options: tuple[Any, ...]) -> None:
    # An argument that may be a tensor or plain numbers is checked where it is converted.
    is_converted = options[0] is Tensor and (int in options or list[int] in options)
    if (is_converted and value is not None) or any(_fits(value, kind) for kind in options):
        return
    wanted = inspect.formatannotation(options[0]).replace("collections.abc.", "")
    wanted += ", a number or a list" if is_converted else ""
    found = f"{type(value).__name__} {reprlib.repr(value)}" if value is not None else "None"
    raise TypeError(f"{name} must be of type {wanted}, not {found}")


def check_types(function: Function) -> Function:
    """Makes a function raise TypeError for an argument that does not fit its annotation.

    PyTorch's own parser would raise RuntimeError, in the words of the schema. TorchScript and
    `torch.compile` see the plain function.
    """
    parameters = inspect.signature(function).parameters.values()
    options = {p.name: _options(p.annotation) for p in parameters if p.name != "self"}
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    def checked(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():
            for name, value in (*zip(positional, args), *kwargs.items()):
                if name in options and type(value) not in options[name]:
                    _check(name, value, options[name])
        return function(*args, **kwargs)

    # torch.compile limits how often it compiles one code object, so each function gets its own.
    checked.__code__ = checked.__code__.replace(co_name=function.__name__)
    checked.__prepare_scriptable__ = lambda: function  # type: ignore[attr-defined]
    return cast(Function, functools.wraps(function)(checked))


def as_float(value: float | int) -> float:
    """TorchScript does not convert an int where a schema wants a float."""
    return float(value) if isinstance(value, int) else value


def as_seed(seed: int | None) -> int | None:
    """Wraps a seed around into int64, since `torch.initial_seed()` may use all 64 bits."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone condition)
        if isinstance(seed, numbers.Integral) and not -(2**63) <= seed < 2**63:
            return (int(seed) + 2**63) % 2**64 - 2**63
    return seed


def _as_tensor(value: Any, name: str, wanted: str, device: torch.device | str) -> Tensor:
    try:
        return torch.as_tensor(value, device=device)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must be {wanted}, not {reprlib.repr(value)}") from None


def per_axis(value: Tensor | float | int | list[float] | list[int], name: str) -> Tensor:
    """Makes a CPU tensor of one number or of a list. Python floats keep their 64 bits."""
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
    """Makes a tensor on `device` of one node or of a list."""
    if isinstance(nodes, Tensor):
        return nodes
    if not torch.jit.is_scripting():
        listed = _as_tensor(nodes, name, "a node or a list of nodes", device)
        return listed if listed.numel() else listed.long()
    elif isinstance(nodes, int):
        return torch.tensor([nodes], device=device)
    else:
        return torch.tensor(nodes, dtype=torch.long, device=device)
