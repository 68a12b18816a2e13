"""The build, and the binding that is built on import."""

import importlib.metadata
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from inputs import ROOT, mostly_thorough

from torch_nagsample import _C, _library
from torch_nagsample._build import binding, cuda_library, targets, toolchain

USE = "import torch, torch_nagsample as ns; print(ns.group_by(torch.tensor([1, 0]))[1].tolist())"


def test_architectures():
    assert targets.parse("8.0;9.0+PTX 8.0") == ["sm_80", "sm_90", "compute_90"]
    with pytest.raises(toolchain.BuildError, match="'Volta'"):
        targets.parse("Volta")
    if os.environ.get("NAGSAMPLE_CUDA") == "1":
        built = cuda_library.Record.read(ROOT / "torch_nagsample/_native").targets
        listed = targets.parse(os.environ.get("TORCH_CUDA_ARCH_LIST", ""))
        assert _C.cuda_architectures() == built == (listed or built) != []
        assert _library.why_no_cuda() is None


def test_a_changed_header_rebuilds_and_nothing_else_does(tmp_path):
    folder = tmp_path / "with space"
    folder.mkdir()
    (folder / "a.c").write_text('#include "a.h"\nint a = A;')

    def build(value):
        (folder / "a.h").write_text(f"#define A {value}")
        built = toolchain.compile_object(
            [*toolchain.compiler("CC", "cc"), folder / "a.c"], folder / "a.o"
        )
        return built.stat().st_mtime_ns, built.read_bytes()

    first = build(1)
    assert build(1) == first and build(2)[1] != first[1]


def test_avx2_can_be_turned_off():
    code = "from torch_nagsample import _C; print(_C.vector_instructions())"
    assert (
        subprocess.check_output(
            [sys.executable, "-c", code],
            cwd=ROOT,
            env={**os.environ, "NAGSAMPLE_AVX2": "0"},
            text=True,
        )
        == "none\n"
    )


# Takes its time, and gives the object that the real compiler has made of the same sources.
COPYING_COMPILER = """#!/bin/sh
case " $* " in *" -c "*) ;; *) exec c++ "$@" ;; esac
for target; do :; done
sleep 1 && cp "$BUILT" "$target" && echo "object: " > "${target%.o}.d"
"""


@pytest.fixture(params=mostly_thorough(["copying", "real"], quick=["copying"]))
def compiler(request, tmp_path):
    if request.param == "real":
        # Optimising the binding would double the test's time, and is not what it is about.
        return {"CXX": """sh -c 'exec c++ "$@" -O0' c++"""}
    script = tmp_path / "compiler"
    script.write_text(COPYING_COMPILER)
    script.chmod(0o755)
    built = binding.compile_unit(ROOT / "csrc", ROOT / "build/objects/ops")
    return {"CXX": str(script), "BUILT": str(built)}


@pytest.fixture
def unbound(tmp_path):
    """Starts Python on a copy of the package that was built for no torch."""
    shutil.copytree(
        ROOT / "torch_nagsample",
        tmp_path / "torch_nagsample",
        ignore=shutil.ignore_patterns("torch-*"),
    )

    def start(code=USE, **extra):
        environment = {**os.environ, "NAGSAMPLE_CACHE": str(tmp_path / "cache"), **extra}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", code],
            cwd=tmp_path,
            env=environment,
            start_new_session=True,
            **pipes,
        )

    return start


def test_a_build_for_another_torch_says_so_and_what_to_do(unbound, tmp_path):
    other = tmp_path / "torch_nagsample/_native/torch-2.4.1+cpu-38b96d33-abi0"
    other.mkdir()
    said = unbound(CXX="no-such-compiler").communicate()[1].partition("ImportError")[2]
    assert f"built for torch 2.4.1+cpu, and this is torch {torch.__version__}" in said
    assert "apt-get install build-essential" in said and "torch==2.4.1+cpu" in said


def test_the_binding_is_built_once_after_a_kill_and_under_concurrent_imports(
    unbound, compiler, tmp_path
):
    killed = unbound(**compiler)
    while not list(tmp_path.glob("cache/*/objects/binding.cpp")):
        assert killed.poll() is None
        time.sleep(0.05)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()
    outputs = [process.communicate() for process in [unbound(**compiler), unbound(**compiler)]]
    assert [out for out, _ in outputs] == ["[1, 0]\n"] * 2
    assert sum("building its binding" in err for _, err in outputs) == 1
    assert not list(tmp_path.glob("cache/*partial*"))

    # With the kernels of a build that had no nvcc, a CUDA device is refused with the way out.
    (tmp_path / "no_cuda.c").write_text("void *ns_cuda_backend(void) { return 0; }")
    toolchain.link_library(
        [*toolchain.compiler("CC", "cc"), "-fPIC", tmp_path / "no_cuda.c"], tmp_path / "no_cuda.so"
    )
    code = "import torch_nagsample as ns; ns.random_subset(2, 1, device='cuda')"
    assert (
        "NAGSAMPLE_CUDA=1"
        in unbound(code, LD_PRELOAD=str(tmp_path / "no_cuda.so")).communicate()[1]
    )


@pytest.mark.slow
@pytest.mark.parametrize("route", ["plain", "no-isolation", "sdist", "git"])
def test_installing_in_a_new_environment(tmp_path, route):
    def call(*command, **options):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        environment |= {"NAGSAMPLE_CACHE": str(tmp_path / "cache"), "NAGSAMPLE_CUDA": "0"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, **options)

    source, python = tmp_path / "source", tmp_path / "env/bin/python"
    call("git", "clone", "-q", ROOT, source)
    call(sys.executable, "-m", "venv", "env")
    install = [python, "-m", "pip", "install", "-q"]
    call(*install, f"torch=={torch.__version__.partition('+')[0]}")
    if route == "no-isolation":
        call(*install, "setuptools>=77", "pybind11")
        call(*install, "--no-build-isolation", source)
    elif route == "sdist":
        call(*install, "build")
        call(python, "-m", "build", "-o", "dist", source)
        call(*install, *tmp_path.glob("dist/*.whl"))
    else:
        call(*install, source if route == "plain" else f"git+file://{source}")
    shutil.rmtree(source)
    assert "passed validate" in call(tmp_path / "env/bin/nagsample", "demo")
    assert (tmp_path / "cache").exists() == (route != "no-isolation")
    assert list(tmp_path.glob("env/lib/*/site-packages/torch_nagsample/py.typed"))


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the oldest versions have no wheels for it")
def test_the_oldest_version_of_each_dependency(tmp_path):
    def call(*command):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        subprocess.run(command, cwd=tmp_path, env=environment | {"NAGSAMPLE_CUDA": "0"}, check=True)

    wanted = [own.partition(";")[0] for own in importlib.metadata.requires("torch_nagsample")]
    assert all(">=" in own for own in wanted)
    python = tmp_path / ".venv/bin/python"
    call("git", "clone", "-q", ROOT, ".")
    call(sys.executable, "-m", "venv", ".venv")
    install = [python, "-m", "pip", "install", "-q"]
    oldest = [own.replace(">=", "==") for own in wanted]
    call(*install, *oldest, "setuptools>=77", "pybind11", "pytest")
    call(*install, "--no-build-isolation", "--no-deps", "-e", ".")
    tests = ["io", "survey", "integration/test_command.py", "ops/test_every_operator.py"]
    call(
        python, "-m", "pytest", "-q", "--trials=1", "-k", "not cuda", *(f"tests/{t}" for t in tests)
    )
