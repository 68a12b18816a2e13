"""`pip install` with real toolkits and CUDA builds of torch. Nothing here runs on a GPU.

They need micromamba and 20 GB. NAGSAMPLE_TEST_DOWNLOADS may name a folder that keeps the downloads.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from inputs import ROOT

from torch_nagsample._build import driver

pytestmark = pytest.mark.slow

WITH_CUDA_12, WITH_CUDA_13 = "2.4.1", "2.11.0"
# The dynamic linker is asked which runtime the kernels' library calls.
FACTS = """
import ctypes, json, torch, torch_nagsample as ns
from torch_nagsample import _C, _library
assert ns.group_by(torch.tensor([1, 0]))[1].tolist() == [1, 0]
maps = [line.split() for line in open("/proc/self/maps")]
facts = {"targets": _C.cuda_architectures(), "why_not": _library.why_no_cuda()}
facts["runtimes"] = sorted({words[-1] for words in maps if "libcudart" in words[-1]})
for path in {words[-1] for words in maps if "libnagsample_cuda" in words[-1]}:
    address = ctypes.cast(ctypes.CDLL(path).cudaLaunchKernel, ctypes.c_void_p).value
    for span, *_, name in maps:
        if address in range(*(int(end, 16) for end in span.split("-"))):
            facts["runtime"] = name
print(json.dumps(facts))
"""


def call(*command, check=True, cwd=None, **environment):
    ours = ("PYTHONPATH", "TORCH_CUDA_ARCH_LIST", "NAGSAMPLE_CUDA", "NAGSAMPLE_WERROR")
    kept = {name: value for name, value in os.environ.items() if name not in ours}
    done = subprocess.run(command, cwd=cwd, env=kept | environment, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return Path(os.environ.get("NAGSAMPLE_TEST_DOWNLOADS") or tmp_path_factory.mktemp("downloads"))


@pytest.fixture
def toolkit(downloads):
    """The home of a toolkit: conda-forge's, but PyPI's for 13, whose layout is another."""

    def fetch(version):
        home = downloads / f"cuda-{version}"
        if version.startswith("13"):
            if not home.exists():
                wheels = f"cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]=={version}.*"
                call(sys.executable, "-m", "pip", "install", "--target", home, wheels)
            return home / "nvidia/cu13"
        if not home.exists():
            if not shutil.which("micromamba"):
                pytest.skip("needs micromamba")
            packages = ["cuda-nvcc-impl", f"cuda-version={version}"]
            call("micromamba", "create", "-y", "-p", home, "-c", "conda-forge", *packages)
        return home

    return fetch


@pytest.fixture
def python(downloads):
    def with_torch(version):
        program = downloads / f"torch-{version}/bin/python"
        if not program.exists():
            call(sys.executable, "-m", "venv", program.parents[1])
            call(program, "-m", "pip", "install", "--no-compile", f"torch=={version}", "numpy")
        return program

    return with_torch


@pytest.fixture
def install(tmp_path):
    """A plain, isolated `pip install`, on a machine where nvidia-smi lists `gpu` or nothing."""
    source = tmp_path / "source"
    call("git", "clone", "-q", ROOT, source)

    def run(python, home, gpu="", check=True, **environment):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {gpu}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        environment |= {"CUDA_HOME": str(home), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        options = ["-v", "--no-deps", "--upgrade", "--target", tmp_path / "site"]
        done = call(python, "-m", "pip", "install", *options, source, check=check, **environment)
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.fixture
def facts(tmp_path):
    def of(python):
        places = {"cwd": tmp_path / "site", "NAGSAMPLE_CACHE": str(tmp_path / "cache")}
        return json.loads(call(python, "-c", FACTS, **places).stdout)

    return of


def refused(install, tmp_path, words, *machine, **environment):
    _, said = install(*machine, **environment)
    record = json.loads((tmp_path / "site/torch_nagsample/_native/cuda.json").read_text())
    assert "for the CPU only" in said and words in said and words in record["why_not"]
    status, said = install(*machine, check=False, NAGSAMPLE_CUDA="1", **environment)
    assert status and "NAGSAMPLE_CUDA is 1, but" in said and words in said


def test_a_toolkit_that_is_too_old(install, python, downloads, tmp_path):
    """Only Debian and Ubuntu have an nvcc 11 that a package manager can fetch."""
    home = downloads / "debian/usr/lib/nvidia-cuda-toolkit"
    if not home.exists():
        pytest.skip(f"unpack Debian 12's nvidia-cuda-toolkit: dpkg -x *.deb {downloads}/debian")
    refused(install, tmp_path, "is too old", python(WITH_CUDA_12), home)


def test_a_gpu_that_the_toolkit_does_not_know(install, python, toolkit, tmp_path):
    machine = python(WITH_CUDA_13), toolkit("12.0"), "12.0"
    refused(install, tmp_path, "does not know sm_120", *machine)


def test_a_host_compiler_that_the_toolkit_refuses(install, python, toolkit, tmp_path):
    (tmp_path / "g++").write_text('#!/bin/sh\nexec c++ -U__GNUC__ -D__GNUC__=14 "$@"\n')
    (tmp_path / "g++").chmod(0o755)
    machine = python(WITH_CUDA_12), toolkit("12.0"), "8.0"
    flags = f"-ccbin {tmp_path}/g++"
    refused(install, tmp_path, "unsupported GNU version", *machine, NVCC_PREPEND_FLAGS=flags)


def test_a_toolkit_newer_than_torch(install, python, toolkit, facts):
    if driver.newest_cuda():
        pytest.skip("with a driver in sight, it decides and not torch")
    install(python(WITH_CUDA_12), toolkit("13.0"))
    found = facts(python(WITH_CUDA_12))
    assert not found["targets"] and "newer driver than torch does" in found["why_not"]


def test_with_a_gpu_and_then_another_torch(install, python, toolkit, facts):
    """The toolkit is 12.9, and the first torch's runtime only 12.1."""
    install(python(WITH_CUDA_12), toolkit("12.9"), "9.0")
    found = facts(python(WITH_CUDA_12))
    assert found["targets"] == ["sm_90", "compute_90"] and found["why_not"] is None
    assert found["runtimes"] == [found["runtime"]] and "/nvidia/" in found["runtime"]

    # The import that builds the binding has tried the installed copy, and keeps it.
    for place in ("/_native/", "/cache/"):
        found = facts(python(WITH_CUDA_13))
        assert found["why_not"] is None and len(found["runtimes"]) == 2
        assert place in found["runtime"] and found["runtime"].endswith("libcudart.so.12")


def test_a_toolkit_from_pypi(install, python, toolkit, facts):
    install(python(WITH_CUDA_13), toolkit("13.0"), "12.0")
    found = facts(python(WITH_CUDA_13))
    assert found["targets"] == ["sm_120", "compute_120"] and found["why_not"] is None
    assert found["runtimes"] == [found["runtime"]] and "/nvidia/" in found["runtime"]


def test_without_a_gpu_and_with_the_oldest_toolkit(install, python, toolkit, facts):
    """Of this torch's architectures, sm_50 is too old for the kernels."""
    install(python(WITH_CUDA_12), toolkit("12.0"))
    found = facts(python(WITH_CUDA_12))
    assert found["targets"] == [*(f"sm_{n}" for n in (60, 70, 75, 80, 86, 90)), "compute_90"]
    assert found["why_not"] is None and found["runtimes"] == [found["runtime"]]
