"""The kernel library, which knows no torch and is built at install time."""

from pathlib import Path

from . import toolchain
from .cuda import Cuda

LIBRARY = "libnagsample_kernels.so"


def build(csrc: Path, objects: Path, folder: Path, cuda: Cuda | None) -> Path:
    cc = toolchain.compiler("CC", "cc")
    flags = ["-std=c11", "-O3", *toolchain.kernel_flags(), f"-I{csrc}"]
    commands = {}
    if cuda:
        flags.append("-DNS_WITH_CUDA")
        # Two translation units, as most of a file's time goes into reading Thrust's headers.
        sources = sorted(csrc.glob("cuda/**/*.cu"))
        for half in (0, 1):
            unit = toolchain.join_sources(sources[half::2], csrc, objects / f"cuda/unit_{half}.cu")
            commands[unit.with_suffix(".o")] = [*cuda.compiler(), f"-I{csrc}", str(unit)]
    for source in sorted(csrc.glob("cpu/**/*.c")):
        commands[objects / source.relative_to(csrc).with_suffix(".o")] = [*cc, *flags, str(source)]
    linker = cuda.linker() if cuda else cc
    return toolchain.link_library([*linker, *toolchain.compile_all(commands), "-lm"], folder / LIBRARY)
