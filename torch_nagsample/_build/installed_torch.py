"""The CUDA side of the torch that the package is being installed beside."""

import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from . import toolchain

_PRIVATE = Path(__file__).parents[1] / "_torch_private.py"
_QUESTION = """
import json, runpy, sys, torch
targets = runpy.run_path(sys.argv[1])["cuda_architectures"]()
print("\\nanswer:", json.dumps([torch.version.cuda, targets]))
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
        output = toolchain.run([sys.executable, "-c", _QUESTION, _PRIVATE], 300, environment)
    except toolchain.BuildError:
        return None
    version, targets = json.loads(output.partition("\nanswer:")[2].splitlines()[0])
    return TorchCuda(int(version.partition(".")[0]), targets) if version else None
