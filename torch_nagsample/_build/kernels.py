"""The library of the C kernels, which knows no torch and is built at install time."""

from pathlib import Path

from . import toolchain

LIBRARY = "libnagsample_kernels.so"


def build(csrc: Path, objects: Path, folder: Path) -> Path:
    cc = toolchain.compiler("CC", "cc")
    compiler = [*cc, "-std=c11", "-O3", *toolchain.kernel_flags(), f"-I{csrc}"]
    commands = {
        objects / source.relative_to(csrc).with_suffix(".o"): [*compiler, str(source)]
        for source in sorted(csrc.glob("cpu/**/*.c"))
    }
    return toolchain.link_library([*cc, *toolchain.compile_all(commands), "-lm"], folder / LIBRARY)
