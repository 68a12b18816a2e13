"""Hands the native build to torch_nagsample/_build."""

import importlib
import importlib.util
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent

# Loaded under a name of its own, since importing the package needs what is built here.
spec = importlib.util.spec_from_file_location("recipe", ROOT / "torch_nagsample/_build/__init__.py")
sys.modules["recipe"] = importlib.util.module_from_spec(spec)
package = importlib.import_module("recipe.package")


class BuildNative(build_ext):
    def run(self) -> None:
        folder = (ROOT if self.inplace else Path(self.build_lib)) / "torch_nagsample"
        package.build(ROOT, folder, self.distribution.get_version())


setup(
    ext_modules=[Extension("torch_nagsample._C", ["csrc/build_info.cpp"])],
    cmdclass={"build_ext": BuildNative},
)
