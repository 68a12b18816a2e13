"""The kernel library, which knows no torch and is built at install time."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import toolchain

LIBRARY = "libnagsample_kernels.so"

# Contraction into fused multiply-adds would change results from one processor to the next.
# The two -fno flags change no value; they let floor and sqrt vectorise.
ARITHMETIC = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]


def build(csrc: Path, objects: Path, folder: Path) -> Path:
    cc = toolchain.compiler("CC", "cc")
    flags = ["-std=c11", "-O3", "-fPIC", "-fvisibility=hidden", *ARITHMETIC, f"-I{csrc}"]
    commands = {
        objects / "cpu" / f"{source.stem}.o": [*cc, *flags, *toolchain.warning_flags(), str(source)]
        for source in sorted(csrc.glob("cpu/*.c"))
    }
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        built = list(pool.map(toolchain.compile_object, commands.values(), commands))
    return toolchain.link_library([*cc, *built, "-lm"], folder / LIBRARY)
