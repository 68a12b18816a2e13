"""The CUDA toolkit: where it is, and what its nvcc says of itself."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import toolchain

# Older ones have a Thrust that waits for the device after every launch.
OLDEST = (12, 0)


@dataclass(frozen=True)
class Toolkit:
    nvcc: str
    version: tuple[int, int]
    architectures: frozenset[int]  # Such as 80 and 120.

    def __str__(self) -> str:
        return "nvcc {}.{} ({})".format(*self.version, self.nvcc)

    def runtime(self) -> Path:
        """Its shared runtime. NVIDIA, conda, PyPI and Debian each keep that somewhere else."""
        name = f"libcudart.so.{self.version[0]}"
        plan = toolchain.run([self.nvcc, "--dryrun", "-c", "none.cu"], toolchain.QUERY_SECONDS)
        settings = dict(re.findall(r"^#\$ (\w+)=(.*)", plan, re.MULTILINE))
        folders = [word.removeprefix("-L") for word in shlex.split(settings.get("LIBRARIES", ""))]
        folders += [f"{settings['TOP']}/lib"] if "TOP" in settings else []
        in_system = toolchain.run([*toolchain.compiler("CXX", "c++"), f"-print-file-name={name}"])
        for path in [*(Path(folder) / name for folder in folders), Path(in_system.strip())]:
            if path.is_file():
                return path
        raise toolchain.BuildError(f"{self} has no {name}; install the toolkit's runtime too")


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME")
    if home and (found := shutil.which("nvcc", path=Path(home) / "bin")):
        return found
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def examine(nvcc: str) -> Toolkit:
    """Raises where this nvcc cannot build the kernels for any GPU."""
    banner = toolchain.run([nvcc, "--version"], toolchain.QUERY_SECONDS)
    if not (release := re.search(r"release (\d+)\.(\d+)", banner)):
        raise toolchain.BuildError(f"{nvcc} --version names no release: {banner.strip()!r}")
    version = int(release[1]), int(release[2])
    if version < OLDEST:
        raise toolchain.BuildError(
            "{} is too old; set CUDA_HOME to a toolkit of {}.{} or later".format(
                Toolkit(nvcc, version, frozenset()), *OLDEST
            )
        )
    codes = toolchain.run([nvcc, "--list-gpu-code"], toolchain.QUERY_SECONDS)
    return Toolkit(nvcc, version, frozenset(map(int, re.findall(r"sm_(\d+)", codes))))
