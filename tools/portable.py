"""`make test-portable`: the C kernels give the same bits from clang, and on aarch64 under qemu."""

import os
import sys
from pathlib import Path
from unittest import mock

from torch_nagsample._build import kernels, toolchain

ROOT = Path(__file__).resolve().parents[1]
CSRC = ROOT / "csrc"
ARM = "aarch64-linux-gnu"
# The compilers for C and C++, and what starts their programs.
BUILDS = {
    "clang": ("clang", "clang++", []),
    "aarch64": (f"{ARM}-gcc", f"{ARM}-g++", ["qemu-aarch64", "-L", f"/usr/{ARM}"]),
}


def digests(library: Path, folder: Path, cc: str, cxx: str, launcher: list[str]) -> list[str]:
    driver = toolchain.compile_object(
        [cc, "-std=c11", *toolchain.kernel_flags(), f"-I{CSRC}", ROOT / "tools/sanitize/driver.c"],
        folder / "driver.o",
    )
    inputs = [driver, CSRC / "ops/blocks.cpp", library, f"-Wl,-rpath,{library.parent}"]
    toolchain.run([cxx, "-std=c++17", f"-I{CSRC}", *inputs, "-pthread", "-o", folder / "driver"])
    return toolchain.run([*launcher, folder / "driver", "--digests"]).splitlines()


def main() -> None:
    shipped = ROOT / "torch_nagsample/_native" / kernels.LIBRARY
    expected = digests(shipped, ROOT / "build/portable/shipped", "cc", "c++", [])
    for name, (cc, cxx, launcher) in BUILDS.items():
        folder = ROOT / "build/portable" / name
        with mock.patch.dict(os.environ, CC=cc):
            library = kernels.build(CSRC, folder, folder)
        found = digests(library, folder, cc, cxx, launcher)
        if differing := [own for own, right in zip(found, expected, strict=True) if own != right]:
            sys.exit(f"{name} differs in these calls of driver.c: {', '.join(differing)}")
        print(f"{name}: {len(found)} calls give the same bits")


if __name__ == "__main__":
    main()
