"""Builds csrc/cuda for the host, so that the tests can run it without a GPU."""

import ctypes
import fcntl
import functools
import importlib.util
import os
from pathlib import Path

from torch_nagsample._build import cuda, toolchain

HERE = Path(__file__).resolve().parent
CSRC = HERE.parents[1] / "csrc"
OBJECTS = HERE.parents[1] / "build/cuda_on_host"


def _cccl_headers():
    """Those of the nvidia-cuda-cccl package, or else of the CUDA toolkit."""
    spec = importlib.util.find_spec("nvidia")
    roots = [
        path
        for root in (spec.submodule_search_locations if spec else [])
        for path in Path(root).iterdir()
    ]
    if nvcc := cuda.find_nvcc():
        roots += [Path(nvcc).resolve().parents[1], Path("/usr/local/cuda")]
    for root in roots:
        for folder in (root / "include/cccl", root / "include"):
            if (folder / "cuda/atomic").is_file():
                return folder
    raise RuntimeError("the tests need libcu++'s headers: pip install nvidia-cuda-cccl")


def compiler():
    return [
        *toolchain.compiler("CXX", "c++"),
        *("-x", "c++", "-std=c++17", "-O1", "-fno-strict-aliasing", *toolchain.kernel_flags()),
        *(f"-I{CSRC}", "-include", str(HERE / "loops.h")),
        *("-isystem", str(_cccl_headers())),
    ]


def build(folder=OBJECTS, replacements=(), flags=()):
    """`replacements` are sources that stand in for those of the same names."""
    objects = folder if flags else OBJECTS
    # device.cpp and loops.h stand in for device.cu and the folder gpu.
    sources = {path.name: path for path in CSRC.glob("cuda/**/*.cu") if path.parent.name != "gpu"}
    sources["device.cu"] = HERE / "device.cpp"
    commands = {
        objects / f"{name}.o": [*compiler(), *flags, path] for name, path in sources.items()
    }
    for source in replacements:
        del commands[objects / f"{source.name}.o"]
        commands[folder / f"{source.name}.o"] = [*compiler(), source]
    objects.mkdir(parents=True, exist_ok=True)
    with (objects / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        linker = [*toolchain.compiler("CXX", "c++"), *flags, *toolchain.compile_all(commands)]
        return toolchain.link_library(linker, folder / "libcuda_on_host.so")


class Library:
    def __init__(self, path):
        self._library = ctypes.CDLL(str(path))
        self._library.ns_cuda_on_host_backend.restype = ctypes.c_void_p
        self.backend = self._library.ns_cuda_on_host_backend()
        self.waits = ctypes.c_int64.in_dll(self._library, "ns_cuda_on_host_waits")

    @property
    def uploads(self):
        return ctypes.c_int64.in_dll(self._library, "ns_cuda_on_host_uploads")


@functools.cache
def library():
    """`make sanitize` names a build of its own."""
    return Library(os.environ.get("NAGSAMPLE_TEST_HOST_KERNELS") or build())
