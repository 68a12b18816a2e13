"""Holds each of our kernels to limits of registers and stack, as ptxas counts them."""

import re
from pathlib import Path
from typing import NamedTuple

from torch_nagsample._build import toolchain

from . import build
from .costs import short_name

# More registers leave too few warps on a multiprocessor to hide latency. Stack is global memory.
MOST_REGISTERS, MOST_STACK_BYTES = 96, 256
# Thrust's loops run our lambdas, so their names have it too. CUB's sort is NVIDIA's to tune.
OUR_NAMESPACE = "nagsample_cuda"


class Usage(NamedTuple):
    kernel: str  # Mangled.
    registers: int
    stack_bytes: int


def usages(ptx: Path) -> list[Usage]:
    compiler = build.nvcc(f"sm_{build.ARCHITECTURE}")
    said = toolchain.run([*compiler, "-Xptxas=-v", "-cubin", ptx, "-o", ptx.with_suffix(".cubin")])
    found = []
    for part in said.split("Compiling entry function '")[1:]:
        # The kernel's own frame, and that with the frames of the functions which it calls.
        stacks = re.findall(r"(\d+) bytes (?:stack frame|cumulative stack)", part)
        (registers,) = re.findall(r"Used (\d+) registers", part)
        found.append(Usage(part.partition("'")[0], int(registers), max(map(int, stacks))))
    return found


def violations(kernels: list[Usage]) -> list[str]:
    return [
        f"{short_name(toolchain.run(['c++filt', '--no-recurse-limit', kernel]).encode())} has "
        f"{registers} registers and {stack} bytes of stack, but may have {MOST_REGISTERS} and "
        f"{MOST_STACK_BYTES}"
        for kernel, registers, stack in kernels
        if registers > MOST_REGISTERS or stack > MOST_STACK_BYTES
    ]


def over_limit() -> list[str]:
    build.build_library()
    with build.locked():
        found = [usage for name in build.units() for usage in usages(build.ptx_of(name))]
    if not (ours := [usage for usage in found if OUR_NAMESPACE in usage.kernel]):
        return [f"ptxas names no kernel of {OUR_NAMESPACE}"]
    registers, stack = max(u.registers for u in ours), max(u.stack_bytes for u in ours)
    print(f"{len(ours)} kernels take up to {registers} registers and {stack} bytes of stack")
    return violations(ours)
