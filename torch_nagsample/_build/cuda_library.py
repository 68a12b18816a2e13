"""The library of the CUDA kernels. It is apart from the C kernels, which must load without it."""

import ctypes
import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import toolchain
from .toolkit import Toolkit

LIBRARY = "libnagsample_cuda.so"
_RECORD = "cuda.json"


class CompileError(toolchain.BuildError):
    """A toolkit that seemed to fit has failed on the sources."""


@dataclass
class Record:
    """How the build went."""

    nvcc: str | None = None
    major: int = 0
    targets: list[str] = field(default_factory=list)
    why_not: str | None = None

    def write(self, folder: Path) -> None:
        (folder / _RECORD).write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> "Record":
        return cls(**json.loads((folder / _RECORD).read_text()))


def files(folder: Path) -> list[Path]:
    return [*folder.glob(LIBRARY), *sorted(folder.glob("libcudart.so.*"))]


def load_error(folder: Path) -> str | None:
    """Why the library does not load beside what this process has loaded, if it does not."""
    try:
        ctypes.CDLL(str(folder.resolve() / LIBRARY))
    except OSError as error:
        return str(error)
    return None


def _count_of_units() -> int:
    """Files are joined into about one unit for each core, as reading Thrust's headers takes long.

    With a power of two, files that share a unit also share one when there are only two units. A
    strict build has two, so it finds every clash of local names that any other build could meet.
    """
    cores = 2 if toolchain.strict() else min(max(toolchain.jobs(), 2), 16)
    return 1 << (cores.bit_length() - 1)


def compiler(toolkit: Toolkit, targets: list[str], csrc: Path) -> list[str]:
    return [
        toolkit.nvcc,
        *("-std=c++17", "-O3", "--extended-lambda", "-fmad=false", "-lineinfo", f"-I{csrc}"),
        *(f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in targets),
        f"-Xcompiler={','.join(toolchain.kernel_flags())}",
        *(["-Werror=all-warnings"] if toolchain.strict() else []),
    ]


def _compile(command: list[str], csrc: Path, objects: Path) -> list[Path]:
    sources, count = sorted(csrc.glob("cuda/**/*.cu")), _count_of_units()
    units = [
        toolchain.join_sources(sources[i::count], csrc, objects / f"unit_{i}.cu")
        for i in range(count)
    ]
    return toolchain.compile_all({unit.with_suffix(".o"): [*command, unit] for unit in units})


def build(toolkit: Toolkit, targets: list[str], csrc: Path, objects: Path, folder: Path) -> None:
    """The library asks for libcudart.so.N by name, so it gets the one that torch has loaded. The
    copy beside it serves only where torch has another major version of CUDA, or none."""
    runtime = toolkit.runtime()
    objects.mkdir(parents=True, exist_ok=True)
    # Torch has instances of the same templates of CUB and Thrust, which must not be confused.
    exports = objects / "exports.map"
    exports.write_text("{ global: ns_cuda_backend; local: *; };\n")
    options = ["-Xlinker", f"--version-script={exports}", "-Wl,-z,defs,-rpath,$ORIGIN"]
    try:
        built = _compile(compiler(toolkit, targets, csrc), csrc, objects)
        cxx = toolchain.compiler("CXX", "c++")
        toolchain.link_library([*cxx, *built, runtime, *options], folder / LIBRARY)
    except toolchain.BuildError as error:
        raise CompileError(str(error)) from None
    # Not written over, as a running process may have mapped it.
    for stale in folder.glob("libcudart.so.*"):
        stale.unlink()
    shutil.copyfile(runtime, folder / runtime.name)
