"""What NVIDIA's driver says of this machine, without starting CUDA in this process."""

import ctypes
import re

from . import toolchain


def gpus() -> list[int]:
    """The architecture of each GPU, such as 90."""
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        listed = toolchain.run(query, toolchain.QUERY_SECONDS)
    except toolchain.BuildError:
        return []
    return [int(a + b) for a, b in re.findall(r"^(\d+)\.(\d)\s*$", listed, re.MULTILINE)]


def newest_cuda() -> int | None:
    """The newest major version of CUDA that the driver runs, or None without a driver."""
    version = ctypes.c_int()
    try:
        failed = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return None if failed else version.value // 1000
