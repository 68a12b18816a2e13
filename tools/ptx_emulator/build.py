"""Builds CUDA sources into host code that carries its own kernels, translated to C."""

import fcntl
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from torch_nagsample._build import cuda_library, toolchain, toolkit

from .translate import translate

HERE = Path(__file__).resolve().parent
CSRC = Path("csrc").resolve()
BUILD = Path(os.environ.get("PTX_EMULATOR_BUILD") or "build/ptx_emulator").resolve()
ARCHITECTURE = 90
C_FLAGS = ["-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off", "-fwrapv"]


@functools.cache
def nvcc(target: str) -> tuple[str, ...]:
    """The command with which the package compiles its kernels for a target such as sm_90."""
    if not (found := toolkit.find_nvcc()):
        raise toolchain.BuildError("there is no nvcc on PATH or in CUDA_HOME")
    return tuple(cuda_library.compiler(toolkit.examine(found), [target], CSRC))


@contextmanager
def locked() -> Iterator[None]:
    """Keeps other builds out of the folder."""
    BUILD.mkdir(parents=True, exist_ok=True)
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def ptx_of(name: str) -> Path:
    return BUILD / name / "unit.ptx"


def _translated(name: str, entry: str) -> Path:
    ptx = ptx_of(name)
    code, stamp = ptx.with_name("device.c"), ptx.with_name("translation.stamp")
    digest = toolchain.digest([ptx, *sorted(HERE.glob("translate/*.py"))])
    if not (stamp.exists() and stamp.read_text() == digest):
        stamp.unlink(missing_ok=True)
        code.write_text(translate(ptx.read_text(), entry))
        stamp.write_text(digest)
    return code


def build_unit(name: str, sources: Sequence[Path], compiler: Sequence[str]) -> list[Path]:
    """Some .cu files as two objects: their host code, and their kernels."""
    folder, entry = BUILD / name, f"module_{name}"
    unit = toolchain.join_sources(sources, Path("/"), folder / "unit.cu")
    # Renaming this call is what ties the host code to the kernels of its own unit.
    options = ["-I/", "-lineinfo", f"-Xcompiler=-D__cudaRegisterFatBinary={entry}"]
    options += ["--keep", f"--keep-dir={folder}"]
    host = toolchain.compile_object([*compiler, *options, unit], folder / "host.o")
    # A source that was edited while nvcc ran may not be in the object.
    if any(file.stat().st_mtime > unit.stat().st_mtime for file in CSRC.rglob("*.*")):
        host.with_suffix(".stamp").write_text("")
    for kept in [*folder.glob("*.ii"), *folder.glob("*.cudafe1.*")]:
        kept.unlink()  # 30 MB for each unit.
    gcc = ["gcc", "-O1", "-Werror=implicit-function-declaration", *C_FLAGS, f"-I{HERE}/runtime"]
    return [host, toolchain.compile_object([*gcc, _translated(name, entry)], folder / "device.o")]


def ptx_compiler() -> list[str]:
    # `build_unit` needs line numbers whether or not the package has them.
    return [word for word in nvcc(f"compute_{ARCHITECTURE}") if word != "-lineinfo"]


def build_runtime() -> Path:
    # As one unit, so that the checks of an access are inlined. nvcc knows where CUDA's headers are.
    unit = toolchain.join_sources(sorted(HERE.glob("runtime/*.c")), HERE, BUILD / "runtime.c")
    flags = ",".join([*C_FLAGS, "-frounding-math", "-Wall", "-Werror"])
    command = [ptx_compiler()[0], "-O2", f"-I{HERE}", f"-Xcompiler={flags}", unit]
    return toolchain.compile_object(command, BUILD / "runtime.o")


def units() -> dict[str, list[Path]]:
    """Two for each family. Files are joined, as much of their time goes into Thrust's headers.

    They alternate as in the package's build, so local names clash here only if they do there.
    """
    found = {}
    for family, members in itertools.groupby(
        sorted(CSRC.glob("cuda/**/*.cu")), lambda source: source.relative_to(CSRC / "cuda").parts[0]
    ):
        for i, source in enumerate(members):
            found.setdefault(f"{Path(family).stem}_{i % 2}", []).append(source)
    return found


def build_library() -> Path:
    """The tests' back end cuda-on-host. Only the units whose sources have changed are compiled."""
    flags = [
        "-Wl,--no-undefined,-Bsymbolic",
        "-Wl,--defsym=ns_cuda_on_host_backend=ns_cuda_backend",
    ]
    with locked(), ThreadPoolExecutor(toolchain.jobs()) as pool:
        objects, sources = [build_runtime()], units()
        build = functools.partial(build_unit, compiler=ptx_compiler())
        objects += [file for unit in pool.map(build, sources, sources.values()) for file in unit]
        return toolchain.link_library(["g++", *objects, *flags], BUILD / "libptx_emulator.so")
