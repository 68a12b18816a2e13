"""torch.compile as a peer: at its full speed, and without minutes of waiting for it."""

import ctypes
import functools
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

PEER = "torch.compile"
NOTE = (
    "The loops that torch.compile generates are for one thread, as torch 2.7 fails to build some "
    "of those for two. Its calls of PyTorch use every thread."
)


def _suit_conda_forge() -> None:
    """Its torch needs the variable, and falls back on scalar code where it cannot find Sleef."""
    sleef = Path(sys.prefix, "lib/libsleef.so")
    if sleef.exists():
        os.environ["CONDA_PREFIX"] = sys.prefix
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = f"{sleef} {os.environ.get('LD_PRELOAD', '')}"  # For its probe.


def _precompile_header() -> None:
    """Torch 2.7 spends most of its time on one header, which each kernel includes."""
    from torch._inductor import codecache, cpp_builder, cpu_vec_isa

    if not (instructions := cpu_vec_isa.pick_vec_isa()):
        raise RuntimeError("torch.compile would make scalar code here, and so be a weak peer")
    if torch.__version__ >= "2.8":
        return
    header = codecache.cpp_prefix_path()
    options = cpp_builder.CppTorchDeviceOptions(instructions, device_type="cpu", compile_only=True)
    command = shlex.split(cpp_builder.CppBuilder("header", [header], options).get_command_line())
    subprocess.run([*command[: command.index("-o")], "-w", "-o", f"{header}.gch"], check=True)


@functools.cache
def _prepare() -> None:
    _suit_conda_forge()
    _precompile_header()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    _prepare()
    return torch.compile(function, dynamic=False, options={"cpp.threads": 1})
