"""Keeping SPT on the CPU where there is no GPU. It asks for one whatever its trainer uses."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._bridge.patching import wrap
from ._versions import spt_class


def _start_on_the_cpu(start: Callable[..., None], *arguments: Any, **options: Any) -> None:
    call = inspect.signature(start).bind(*arguments, **options)
    call.apply_defaults()
    device, call.arguments["device"] = call.arguments["device"], "cpu"
    start(*call.args, **call.kwargs)
    # The step does not use it again, but the name of the processed folder depends on it.
    arguments[0].device = device


def stay_on_the_cpu() -> None:
    """Without a GPU, the two calls that this turns off could only have failed."""
    if torch.cuda.is_available():
        return
    Tensor.cuda = lambda self, *_, **__: self  # type: ignore[method-assign]
    torch.cuda.synchronize = lambda device=None: None
    if network := spt_class("transforms", "PretrainedCNN"):
        wrap(network, "__init__", _start_on_the_cpu)
