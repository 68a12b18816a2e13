"""Translates a PTX module to C.

Every register becomes a u64 that holds its bits, and every instruction one line of C. What is not
understood, down to a modifier, is an error. runtime/device.h declares all that the output calls.
"""

from . import collectives, control, floats, integers, memory, moves  # noqa: F401 (their opcodes)
from .instruction import UnsupportedError
from .module import Module

__all__ = ["UnsupportedError", "translate"]


def translate(ptx: str, entry: str) -> str:
    """C whose function `entry` gives the module's kernels and variables."""
    return "".join(f"{line}\n" for line in Module(ptx).translate(entry))
