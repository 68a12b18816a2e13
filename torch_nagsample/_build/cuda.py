"""Whether to build the CUDA kernels, with which nvcc, and for which GPUs."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import toolchain


@dataclass
class Cuda:
    nvcc: str
    targets: list[str]  # Machine code such as sm_80, and PTX such as compute_80.

    def compiler(self) -> list[str]:
        return [
            self.nvcc,
            *("-std=c++17", "-O3", "--extended-lambda", "-fmad=false"),
            *(f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in self.targets),
            f"-Xcompiler={','.join(toolchain.kernel_flags())}",
            *(["-Werror=all-warnings"] if toolchain.strict() else []),
        ]

    def linker(self) -> list[str]:
        """With a private, static runtime, the library loads beside any torch and with no GPU."""
        return [self.nvcc, "-cudart=static", "--no-device-link", "-Xlinker", "--exclude-libs=ALL"]


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME")
    if home and (found := shutil.which("nvcc", path=Path(home) / "bin")):
        return found
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def _local_gpus() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return "" if done.returncode else done.stdout


def parse_targets(listed: str) -> list[str]:
    """From a list such as "8.0;9.0+PTX", as TORCH_CUDA_ARCH_LIST has it."""
    targets = []
    for entry in listed.replace(";", " ").replace(",", " ").split():
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)
        if not match:
            raise toolchain.BuildError(
                f"TORCH_CUDA_ARCH_LIST must hold entries such as 8.0 or 9.0+PTX, not {entry!r}"
            )
        targets.append(f"sm_{match[1]}{match[2]}")
        if match[3]:
            targets.append(f"compute_{match[1]}{match[2]}")
    return list(dict.fromkeys(targets))


def find() -> Cuda | None:
    wanted, nvcc = os.environ.get("NAGSAMPLE_CUDA") or None, find_nvcc()
    if wanted not in (None, "0", "1"):
        raise toolchain.BuildError(f"NAGSAMPLE_CUDA must be 0 or 1, not {wanted!r}")
    if wanted == "1" and nvcc is None:
        raise toolchain.BuildError(
            "NAGSAMPLE_CUDA is 1, but there is no nvcc on PATH or in CUDA_HOME; "
            "install the CUDA toolkit"
        )
    if wanted == "0" or nvcc is None:
        return None
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST") or _local_gpus() or "8.0+PTX"
    return Cuda(nvcc, parse_targets(listed))
