"""The CUDA side of the torch that the package is being installed beside."""

import importlib.util
import json
import os
import sys
from typing import NamedTuple

from . import toolchain

# The public torch.cuda.get_arch_list() is empty without a GPU, which is just when it is needed.
_QUESTION = """
import json, torch
flags = torch.version.cuda and torch._C._cuda_getArchFlags()
print("\\nanswer:", json.dumps([torch.version.cuda, (flags or "").split()]))
"""


class TorchCuda(NamedTuple):
    major: int
    targets: list[str]


def find() -> TorchCuda | None:
    """None where torch is absent, broken or without CUDA."""
    environment = dict(os.environ)
    if not importlib.util.find_spec("torch"):
        # With these, pip hides the user's packages from a build.
        for name in ("PYTHONPATH", "PYTHONNOUSERSITE"):
            environment.pop(name, None)
    try:
        # A first import from a network disk can take minutes.
        output = toolchain.run([sys.executable, "-c", _QUESTION], 300, environment)
    except toolchain.BuildError:
        return None
    version, targets = json.loads(output.partition("\nanswer:")[2].splitlines()[0])
    return TorchCuda(int(version.partition(".")[0]), targets) if version else None
