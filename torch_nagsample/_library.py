"""Finding the operator library for the running torch, and building it where there is none."""

import ctypes
import fcntl
import functools
import os
import shutil
import warnings
from pathlib import Path

import torch

from ._build import binding, cuda_library, driver, kernels, toolchain

_NATIVE = Path(__file__).parent / "_native"


def _cache() -> Path:
    if chosen := os.environ.get("NAGSAMPLE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torch_nagsample"


def _build_into(folder: Path) -> None:
    """The folder appears whole or not at all, and the system frees the lock of a killed build."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / binding.LIBRARY).exists():
            return
        toolchain.say(f"building its binding for torch {torch.__version__}, once (about a minute)")
        # A killed build's compiler may still be writing, so each build has a folder of its own.
        for stale in [folder, *folder.parent.glob(f"{folder.name}.partial-*")]:
            shutil.rmtree(stale, ignore_errors=True)
        partial = folder.parent / f"{folder.name}.partial-{os.getpid()}"
        built = binding.compile_unit(_NATIVE / "src", partial / "objects")
        binding.link(built, _NATIVE / kernels.LIBRARY, partial)
        shutil.rmtree(partial / "objects")
        for library in [_NATIVE / kernels.LIBRARY, *cuda_library.files(_NATIVE)]:
            shutil.copy(library, partial)
        partial.rename(folder)


def _explain_failed_build(error: toolchain.BuildError) -> str:
    versions = [folder.name.split("-")[1] for folder in _NATIVE.glob("torch-*")]
    built = f"for torch {versions[0]}" if versions else "without torch"
    other_way = f"install torch=={versions[0]}, or " if versions else ""
    return (
        f"this torch_nagsample was built {built}, and this is torch {torch.__version__}, for which "
        f"it could not build its binding. Mend the cause below, or {other_way}run `nagsample "
        f"build-ext` beside this torch where there is a compiler and copy {_cache()}.\n{error}"
    )


@functools.cache
def library_path() -> Path:
    """The shared library that registers `torch.ops.nagsample`, for C++ programs to load.

    >>> ns.library_path().name
    'libnagsample_ops.so'
    """
    if not (_NATIVE / "build_id").exists():
        raise ImportError(
            f"the kernels of torch_nagsample are not built in {_NATIVE.parent}; "
            "run `make build` in its source folder, or import an installed copy from elsewhere"
        )
    installed = _NATIVE / binding.torch_tag() / binding.LIBRARY
    if installed.exists():
        return installed
    folder = _cache() / f"{binding.torch_tag()}-{(_NATIVE / 'build_id').read_text()}"
    if not (folder / binding.LIBRARY).exists():
        try:
            _build_into(folder)
        except toolchain.BuildError as error:
            raise ImportError(_explain_failed_build(error)) from None
        except OSError as error:
            raise ImportError(
                f"cannot build the binding of torch_nagsample in {folder.parent}: {error}; "
                "set NAGSAMPLE_CACHE to a folder that can be written"
            ) from None
    return folder / binding.LIBRARY


def why_no_cuda() -> str | None:
    """What keeps the CUDA kernels from running beside this torch and driver, if anything."""
    record = cuda_library.Record.read(_NATIVE)
    if not record.targets:
        return f"they were not built, because {record.why_not}"
    backend = ctypes.CDLL(str(library_path())).ns_cuda_backend
    backend.restype = ctypes.c_void_p
    if not backend():
        return (
            f"they do not load beside torch {torch.__version__}: {cuda_library.load_error(_NATIVE)}"
        )
    newest = driver.newest_cuda()
    if newest and newest < record.major:
        return f"they were built with CUDA {record.major}, and the driver runs only CUDA {newest}"
    return None


def _warn_of_idle_gpu() -> None:
    """pip hides what a build prints, so this is where most users learn of a toolkit that failed."""
    wanted = torch.version.cuda and os.environ.get("NAGSAMPLE_CUDA") != "0"
    if not (wanted and cuda_library.Record.read(_NATIVE).nvcc and driver.newest_cuda()):
        return
    if reason := why_no_cuda():
        warnings.warn(
            f"torch_nagsample cannot use its CUDA kernels: {reason}. Install it again with a "
            "toolkit that fits, or set NAGSAMPLE_CUDA=0 to use the CPU without this warning",
            stacklevel=2,
        )


def load() -> None:
    path = str(library_path())
    torch.ops.load_library(path)
    handler = ctypes.c_void_p.in_dll(ctypes.CDLL(path), "nagsample_warn_in_python")
    from . import _C  # Only now, as library_path() explains a missing build.

    handler.value = _C.warning_handler()
    _warn_of_idle_gpu()
