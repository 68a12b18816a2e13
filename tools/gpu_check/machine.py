"""What a reader of the report must know of the machine. It names no host and no user."""

import os
import platform
import shutil
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from . import child, recipe

MISSING = "missing"
# A few of the tests need these.
EXTRAS = ("h5py", "torch_geometric")
# Each answer is on a line of its own, among whatever warnings torch prints.
_TORCH = """
import torch
print(f"\\ntorch={torch.__version__}, CUDA {torch.version.cuda}")
if torch.cuda.is_available():
    gpu = torch.cuda.get_device_properties(0)
    print(f"\\nGPU={gpu.name}, sm_{gpu.major}{gpu.minor}")
    print(f"GPU memory, GiB={gpu.total_memory >> 30}")
"""


def find_sanitizer() -> str | None:
    """It is often beside an nvcc that is not on PATH."""
    nvcc = recipe.load("toolkit").find_nvcc()
    beside = [str(Path(nvcc).resolve().parent), "/usr/local/cuda/bin"] if nvcc else []
    # The toolkit's own comes first, as an older one cannot read a newer one's code.
    folders = [*beside[:1], os.environ.get("PATH", ""), *beside[1:]]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def _line_of(command: Sequence[str | Path | None], word: str = "") -> str:
    done = child.run(command, 15) if command[0] else child.Done(127, "")
    lines = [line for line in done.output.splitlines() if word in line]
    return lines[0].strip() if lines and done.status == 0 else MISSING


def _package(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return MISSING


def _setuptools() -> str:
    version = _package("setuptools")
    if version != MISSING and int(version.partition(".")[0]) >= 77:
        return version
    return f"{version} (not needed here; `pip install --no-build-isolation` needs 77)"


def _torch() -> dict[str, str]:
    done = child.run([sys.executable, "-c", _TORCH], 120)
    facts = {"torch": f"does not load: {done.last_line()}", "GPU": MISSING}
    for name, _, value in (line.partition("=") for line in done.output.splitlines()):
        if name in ("torch", "GPU", "GPU memory, GiB"):
            facts[name] = value
    return facts


def describe() -> dict[str, str]:
    driver = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return {
        "commit": _line_of(["git", "describe", "--always", "--dirty"]),
        "system": f"{platform.platform()}, {len(os.sched_getaffinity(0))} cores",
        "Python": platform.python_version(),
        **_torch(),
        "driver": _line_of(driver),
        "nvcc": _line_of([recipe.load("toolkit").find_nvcc(), "--version"], "release"),
        "TORCH_CUDA_ARCH_LIST": os.environ.get("TORCH_CUDA_ARCH_LIST") or "not set",
        "C++": _line_of([*(os.environ.get("CXX") or "c++").split(), "--version"]),
        "compute-sanitizer": _line_of([find_sanitizer(), "--version"], "Version"),
        "setuptools": _setuptools(),
        **{name: _package(name) for name in ("numpy", "pytest", "pytest-xdist", *EXTRAS)},
    }
