"""Whether to build the CUDA kernels. Unless they are demanded, no toolkit can fail the install."""

import os
from pathlib import Path

from . import cuda_library, driver, installed_torch, targets, toolchain
from .cuda_library import Record
from .toolkit import Toolkit, examine, find_nvcc


def _too_new(toolkit: Toolkit, torch: installed_torch.TorchCuda | None) -> str | None:
    """Each major version of CUDA needs a newer driver. Where none is in sight, all that is known
    of the driver is that it will run torch."""
    newest, other = driver.newest_cuda(), "this machine's, which runs"
    if newest is None and torch:
        newest, other = torch.major, "torch does, which uses"
    if newest is None or toolkit.version[0] <= newest:
        return None
    return (
        f"what {toolkit} builds needs a newer driver than {other} CUDA {newest}; "
        f"set CUDA_HOME to a toolkit of CUDA {newest}"
    )


def _build_with(nvcc: str, csrc: Path, objects: Path, folder: Path, demanded: bool) -> Record:
    toolkit = examine(nvcc)
    torch = installed_torch.find()
    if problem := _too_new(toolkit, torch):
        if not demanded:
            raise toolchain.BuildError(problem)
        # It may be meant for another machine.
        toolchain.say(f"building as NAGSAMPLE_CUDA is 1, although {problem}")
    chosen = targets.choose(toolkit, torch)
    toolchain.say(f"building the CUDA kernels for {', '.join(chosen)} with {toolkit}")
    cuda_library.build(toolkit, chosen, csrc, objects, folder)
    return Record(nvcc, toolkit.version[0], chosen)


def _try_building(csrc: Path, objects: Path, folder: Path) -> Record:
    wanted = os.environ.get("NAGSAMPLE_CUDA") or None
    if wanted not in (None, "0", "1"):
        raise toolchain.BuildError(f"NAGSAMPLE_CUDA must be 0 or 1, not {wanted!r}")
    if wanted == "0":
        return Record(why_not="NAGSAMPLE_CUDA was 0")
    nvcc = find_nvcc()
    try:
        if nvcc is None:
            raise toolchain.BuildError(
                "there is no nvcc on PATH or in CUDA_HOME; install the CUDA toolkit"
            )
        return _build_with(nvcc, csrc, objects, folder, demanded=wanted == "1")
    except toolchain.BuildError as error:
        if wanted == "1":
            raise toolchain.BuildError(f"NAGSAMPLE_CUDA is 1, but {error}") from None
        # In development, a warning must stop the build and not just shrink it.
        if toolchain.strict() and isinstance(error, cuda_library.CompileError):
            raise
        toolchain.say(f"building for the CPU only, because {error}")
        return Record(nvcc, why_not=str(error).splitlines()[0])


def build(csrc: Path, objects: Path, folder: Path) -> Record:
    record = _try_building(csrc, objects, folder)
    if not record.targets:
        for stale in cuda_library.files(folder):
            stale.unlink()
    record.write(folder)
    return record


def check_that_it_loads(folder: Path) -> None:
    """Beside the torch in this process, whose runtime may be older than the toolkit's."""
    if Record.read(folder).targets and (error := cuda_library.load_error(folder)):
        problem = f"the CUDA kernels do not load beside this torch: {error}"
        if os.environ.get("NAGSAMPLE_CUDA") == "1":
            raise toolchain.BuildError(f"NAGSAMPLE_CUDA is 1, but {problem}")
        toolchain.say(f"only the CPU will work, because {problem}")
