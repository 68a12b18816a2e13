"""All that is built at install time. It needs no setuptools, so `make gpu-check` needs none."""

import importlib.util
import shutil
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import binding, cuda, cuda_library, kernels, toolchain


def _pybind11_headers() -> Path:
    # torch carries a copy.
    for name in ("pybind11", "torch"):
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            return Path(spec.origin).parent / "include"
    raise toolchain.BuildError("the build needs pybind11's headers: pip install pybind11")


def _build_info(csrc: Path, objects: Path, folder: Path, facts: dict[str, str]) -> None:
    cxx = toolchain.compiler("CXX", "c++")
    headers = [_pybind11_headers(), sysconfig.get_path("include"), sysconfig.get_config_var("INCLUDEPY")]
    flags = ["-std=c++17", "-O1", "-fPIC", "-fvisibility=hidden", f"-I{csrc}"]
    flags += [f'-DNS_{name}="{value}"' for name, value in facts.items()]
    flags += [f"-isystem{path}" for path in headers]
    built = toolchain.compile_object(
        [*cxx, *flags, csrc / "build_info.cpp"],
        objects / f"build_info-{sys.implementation.cache_tag}.o",
    )
    toolchain.link_library(
        [*cxx, built, folder / "_native" / kernels.LIBRARY, "-Wl,-rpath,$ORIGIN/_native"],
        folder / f"_C{sysconfig.get_config_var('EXT_SUFFIX')}",
    )


def build(root: Path, folder: Path, version: str) -> None:
    """From the sources under `root`, into the package's `folder`."""
    csrc, objects, native = root / "csrc", root / "build/objects", folder / "_native"
    has_torch = importlib.util.find_spec("torch") is not None
    # The binding keeps one core busy for longer than all the C kernels take.
    with ThreadPoolExecutor(min(2, toolchain.jobs())) as pool:
        bound = pool.submit(binding.compile_unit, csrc, objects / "ops") if has_torch else None
        library = pool.submit(kernels.build, csrc, objects, native).result()
        record = cuda.build(csrc, objects / "cuda", native)
        facts = {"VERSION": version, "CUDA_TARGETS": " ".join(record.targets)}
        _build_info(csrc, objects, folder, facts)
    binding.copy_sources(csrc, native / "src")
    sources = sorted(path for path in (native / "src").rglob("*") if path.is_file())
    stamp = native / "build_id"
    build_id = toolchain.digest([library, *cuda_library.files(native), *sources])
    # Bindings for other versions of torch stay while they fit the kernels.
    if not stamp.exists() or stamp.read_text() != build_id:
        for stale in native.glob("torch-*"):
            shutil.rmtree(stale)
    stamp.write_text(build_id)
    if bound:
        binding.link(bound.result(), library, native / binding.torch_tag())
        cuda.check_that_it_loads(native)
