"""The operator library, which binds the kernels to one version of torch."""

import re
import shutil
from pathlib import Path

from . import cuda_library, kernels, toolchain

LIBRARY = "libnagsample_ops.so"


def torch_tag() -> str:
    """Names all that decides whether a binding loads in the running torch."""
    import torch

    abi = int(torch.compiled_with_cxx11_abi())
    # conda's builds for different versions of CUDA have one version number.
    cuda = f"-cuda{torch.version.cuda}" if torch.version.cuda else ""
    return f"torch-{torch.__version__}-{torch.version.git_version[:8]}-abi{abi}{cuda}"


def torch_flags() -> list[str]:
    import torch

    root = Path(torch.__file__).parent
    config = (root / "share/cmake/Torch/TorchConfig.cmake").read_text()
    standard = re.findall(r"CXX_STANDARD (\d+)", config)[0]
    return [
        f"-std=c++{standard}",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *("-isystem", str(root / "include")),
        *("-isystem", str(root / "include/torch/csrc/api/include")),
    ]


def copy_sources(csrc: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(csrc / "ops", folder / "ops")
    shutil.copy(csrc / "nagsample.h", folder)


def compile_unit(csrc: Path, objects: Path) -> Path:
    cxx = toolchain.compiler("CXX", "c++")
    # One translation unit, as nearly all the time goes into reading torch's headers.
    unit = toolchain.join_sources(sorted(csrc.glob("ops/*.cpp")), csrc, objects / "binding.cpp")
    # at::parallel_for is serial without -fopenmp. The link leaves it out, so that the OpenMP
    # runtime is the one that torch has loaded.
    flags = ["-O2", "-fPIC", "-fvisibility=hidden", "-fopenmp", f"-I{csrc}", *torch_flags()]
    return toolchain.compile_object(
        [*cxx, *flags, *toolchain.warning_flags(), unit], objects / f"{torch_tag()}.o"
    )


def link(built: Path, kernel_library: Path, folder: Path) -> Path:
    """The library finds the kernels in its own folder or the one above."""
    import torch

    cxx = toolchain.compiler("CXX", "c++")
    # Not libtorch_python: C++ programs load this library too.
    libraries = [f"-L{Path(torch.__file__).parent / 'lib'}", "-lc10", "-ltorch_cpu", "-ldl"]
    libraries.append(f"-L{kernel_library.parent}")
    # First, so that its ns_cuda_backend hides the empty one among the C kernels.
    if cuda_library.load_error(kernel_library.parent) is None:
        libraries.append(f"-l:{cuda_library.LIBRARY}")
    libraries.append(f"-l:{kernels.LIBRARY}")
    return toolchain.link_library(
        [*cxx, built, *libraries, "-Wl,-rpath,$ORIGIN:$ORIGIN/.."], folder / LIBRARY
    )
