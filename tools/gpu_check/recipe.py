"""The package's build, with no setuptools. As a program, it builds in place."""

import importlib
import importlib.util
import re
import sys
from types import ModuleType

from . import ROOT


def load(name: str) -> ModuleType:
    """A module of torch_nagsample/_build, which must be had before the package can be imported."""
    if "recipe" not in sys.modules:
        path = ROOT / "torch_nagsample/_build/__init__.py"
        spec = importlib.util.spec_from_file_location("recipe", path)
        sys.modules["recipe"] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"recipe.{name}")


if __name__ == "__main__":
    (version,) = re.findall(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)
    try:
        load("package").build(ROOT, ROOT / "torch_nagsample", version)
    except load("toolchain").BuildError as error:
        sys.exit(f"{error}\n{str(error).splitlines()[0]}" if "\n" in str(error) else str(error))

    from torch_nagsample import _C, _library

    reason = _library.why_no_cuda()
    print(f"no CUDA kernels: {reason}" if reason else f"for {', '.join(_C.cuda_architectures())}")
    sys.exit(bool(reason) and sys.argv[1] == "cuda")
