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
        for source in sorted(csrc.glob("cuda/*.cu")):
            commands[objects / f"cuda/{source.stem}.o"] = [*cuda.compiler(), f"-I{csrc}", str(source)]
    for source in sorted(csrc.glob("cpu/*.c")):
        commands[objects / f"cpu/{source.stem}.o"] = [*cc, *flags, str(source)]
    linker = cuda.linker() if cuda else cc
    return toolchain.link_library([*linker, *toolchain.compile_all(commands), "-lm"], folder / LIBRARY)
