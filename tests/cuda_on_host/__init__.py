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
RANK = CSRC / "cuda/primitives/rank.cu"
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


def build(folder=OBJECTS, rank=RANK, flags=()):
    """`rank` stands in for rank.cu, where the tests plant faults."""
    objects = folder if flags else OBJECTS
    # device.cpp and loops.h stand in for device.cu and the folder gpu.
    sources = [
        path
        for path in sorted(CSRC.glob("cuda/**/*.cu"))
        if path.parent.name != "gpu" and path.name not in ("device.cu", RANK.name)
    ]
    objects.mkdir(parents=True, exist_ok=True)
    with (objects / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Joined, as much of a file's time goes into the headers.
        units = [toolchain.join_sources(sources[i::2], CSRC, objects / f"{i}.cu") for i in (0, 1)]
        units = {objects / f"{unit.stem}.o": unit for unit in [*units, HERE / "device.cpp"]}
        units[folder / "rank.o"] = rank
        built = toolchain.compile_all({o: [*compiler(), *flags, s] for o, s in units.items()})
        linker = [*toolchain.compiler("CXX", "c++"), *flags, *built]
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
