"""Builds the kernels, the build-information module and, if torch is here, the binding."""

import importlib
import importlib.util
import shutil
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
CSRC = ROOT / "csrc"

# Loaded under a name of its own, since importing the package needs what is built here.
spec = importlib.util.spec_from_file_location("recipe", ROOT / "torch_nagsample/_build/__init__.py")
sys.modules["recipe"] = importlib.util.module_from_spec(spec)
binding, cuda, kernels, toolchain = (
    importlib.import_module(f"recipe.{name}")
    for name in ("binding", "cuda", "kernels", "toolchain")
)


class BuildNative(build_ext):
    def run(self) -> None:
        native = (ROOT if self.inplace else Path(self.build_lib)) / "torch_nagsample/_native"
        objects = ROOT / "build/objects"
        self.cuda = cuda.find()
        library = kernels.build(CSRC, objects, native, self.cuda)
        binding.copy_sources(CSRC, native / "src")
        sources = sorted(path for path in (native / "src").rglob("*") if path.is_file())
        (native / "build_id").write_text(toolchain.digest([library, *sources]))
        for stale in native.glob("torch-*"):
            shutil.rmtree(stale)
        if importlib.util.find_spec("torch"):
            binding.build(CSRC, library, objects / "ops", native / binding.torch_tag())

        self.native = native
        super().run()

    def build_extension(self, extension: Extension) -> None:
        cxx = toolchain.compiler("CXX", "c++")
        targets = " ".join(self.cuda.targets if self.cuda else [])
        facts = {"VERSION": self.distribution.get_version(), "CUDA_TARGETS": targets}
        flags = ["-std=c++17", "-O1", "-fPIC", "-fvisibility=hidden", f"-I{CSRC}"]
        flags += [f'-DNS_{name}="{value}"' for name, value in facts.items()]
        flags += [f"-isystem{folder}" for folder in (pybind11.get_include(), *self.include_dirs)]
        built = toolchain.compile_object(
            [*cxx, *flags, ROOT / extension.sources[0]],
            ROOT / f"build/objects/build_info-{sys.implementation.cache_tag}.o",
        )
        toolchain.link_library(
            [*cxx, built, self.native / kernels.LIBRARY, "-Wl,-rpath,$ORIGIN/_native"],
            Path(self.get_ext_fullpath(extension.name)),
        )


setup(
    ext_modules=[Extension("torch_nagsample._C", ["csrc/build_info.cpp"])],
    cmdclass={"build_ext": BuildNative},
)
