"""What the install makes of each toolkit, GPU, driver and torch, all of them stand-ins."""

import os
import subprocess
import sys
import warnings

import pytest
import torch
from inputs import ROOT

from torch_nagsample import _library
from torch_nagsample._build import cuda, cuda_library, driver, installed_torch, toolchain
from torch_nagsample._build.cuda_library import Record
from torch_nagsample._build.installed_torch import TorchCuda

# Its one kernel gives what its runtime does. The second unit is empty.
NVCC = """
case "$*" in
--version) echo "Cuda compilation tools, release {version}, V{version}.0" ;;
--list-gpu-code) echo sm_50 sm_60 sm_80 sm_86 sm_90 ;;
--dryrun*) echo '#$ TOP={home}' >&2 ;;
*)  echo "$@" > '{home}/arguments'
    {before_compiling}
    case "$*" in *unit_0.cu*) source='{home}/kernel.c' ;; *) source=/dev/null ;; esac
    while [ "$1" != -c ]; do shift; done
    exec cc -fPIC -x c "$source" "$@" ;;
esac
"""
KERNEL = "long stand_in(void); long ns_cuda_backend(void) { return stand_in(); }"
TORCH_12 = TorchCuda(12, ["sm_50", "sm_80", "sm_86", "sm_90a", "sm_120", "compute_120"])


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def library(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("source.c").write_text(code)
    return toolchain.link_library(["cc", "-fPIC", path.with_name("source.c")], path)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Builds the CUDA part into tmp_path/native on the machine that the arguments describe."""
    home = tmp_path / "a toolkit"
    for name in ("NAGSAMPLE_CUDA", "NAGSAMPLE_WERROR", "TORCH_CUDA_ARCH_LIST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_HOME", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
    (tmp_path / "native").mkdir()

    def build(
        version="12.4",
        nvcc=NVCC,
        before_compiling="",
        runtime="long stand_in(void) { return 1; }",
        smi="exit 9",
        newest_cuda=None,
        torch=None,
        **environment,
    ):
        facts = {"version": version, "home": home, "before_compiling": before_compiling}
        script(home / "bin/nvcc", nvcc.format(**facts))
        script(home / "bin/nvidia-smi", smi)
        (home / "kernel.c").write_text(KERNEL)
        if runtime:
            library(home / f"lib/libcudart.so.{version[:2]}", runtime)
        monkeypatch.setattr(driver, "newest_cuda", lambda: newest_cuda)
        monkeypatch.setattr(installed_torch, "find", lambda: torch)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return cuda.build(ROOT / "csrc", tmp_path / "objects", tmp_path / "native")

    return build


UNFIT = {
    "old": ({"version": "11.8"}, "nvcc 11.8 .* is too old.* 12.0 or later"),
    "broken": ({"nvcc": "echo no libc.so.9 >&2; exit 127"}, "nvcc failed: no libc.so.9"),
    "something else": ({"nvcc": "echo hello"}, "names no release: 'hello'"),
    "no runtime": ({"version": "99.0", "runtime": None}, "has no libcudart.so.99"),
    "a newer GPU": ({"smi": "echo 12.0"}, "GPUs: nvcc 12.4 .* does not know sm_120"),
    "an old GPU": ({"smi": "echo 5.0"}, "need sm_60 or later, not sm_50"),
    "an unknown entry": ({"TORCH_CUDA_ARCH_LIST": "8.0 12.0+PTX"}, "LIST .* not know sm_120"),
    "a named entry": ({"TORCH_CUDA_ARCH_LIST": "Ampere"}, "such as 8.0 .* not 'Ampere'"),
    "a newer torch": ({"torch": TorchCuda(13, ["sm_120"])}, "torch's .* not know sm_120"),
    "a host compiler that it refuses": (
        {"before_compiling": "echo In a.h:; echo '#error unsupported GNU version'; exit 1"},
        "nvcc failed: #error unsupported GNU version",
    ),
    "a failing link": ({"runtime": "int other;"}, "stand_in|ld returned 1"),
}


@pytest.mark.parametrize("case", UNFIT)
def test_an_unfit_toolkit_is_explained_and_fails_only_on_demand(install, tmp_path, capsys, case):
    machine, words = UNFIT[case]
    record = install(**machine)
    assert Record.read(tmp_path / "native") == record and not record.targets
    assert not cuda_library.files(tmp_path / "native")
    assert f"for the CPU only, because {record.why_not}" in capsys.readouterr().err
    with pytest.raises(
        toolchain.BuildError, match=f"^NAGSAMPLE_CUDA is 1, but .*({words})"
    ) as info:
        install(**machine, NAGSAMPLE_CUDA="1")
    assert record.why_not in str(info.value)


def test_an_nvcc_that_hangs(install, monkeypatch):
    monkeypatch.setattr(toolchain, "QUERY_SECONDS", 0.1)
    assert "timed out" in install(nvcc="exec sleep 9").why_not


def test_without_nvcc(install, monkeypatch):
    monkeypatch.setattr(cuda, "find_nvcc", lambda: None)
    assert "there is no nvcc" in install().why_not
    with pytest.raises(toolchain.BuildError, match="is 1, but there is no nvcc"):
        install(NAGSAMPLE_CUDA="1")
    with pytest.raises(toolchain.BuildError, match="must be 0 or 1, not 'yes'"):
        install(NAGSAMPLE_CUDA="yes")


def test_in_development_a_failing_source_stops_the_build(install):
    with pytest.raises(toolchain.BuildError, match="unused variable"):
        install(before_compiling="echo error: unused variable; exit 1", NAGSAMPLE_WERROR="1")


@pytest.mark.parametrize("change", [{"NAGSAMPLE_CUDA": "0"}, {"version": "11.8"}])
def test_nothing_remains_of_an_earlier_build(install, tmp_path, change):
    install()
    assert len(cuda_library.files(tmp_path / "native")) == 2
    install(**change)
    assert not cuda_library.files(tmp_path / "native")


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"smi": "echo 9.0; echo 8.6; echo 9.0", "torch": TORCH_12}, "sm_86 sm_90 compute_90"),
        ({"smi": "echo 3.5; echo 8.0; echo '[N/A]'"}, "sm_80 compute_80"),
        ({"torch": TORCH_12}, "sm_80 sm_86 sm_90 compute_90"),
        ({"smi": "echo 6.0; exit 1", "torch": TORCH_12}, "sm_80 sm_86 sm_90 compute_90"),
        ({}, "sm_80 compute_80"),
        ({"smi": "echo 8.6", "TORCH_CUDA_ARCH_LIST": "6.0;9.0a"}, "sm_60 sm_90a"),
    ],
)
def test_the_architectures_that_nvcc_is_asked_for(install, tmp_path, machine, expected):
    assert install(**machine).targets == expected.split()
    arguments = (tmp_path / "a toolkit/arguments").read_text().split()
    assert [
        word.partition(",code=")[2] for word in arguments if "gencode" in word
    ] == expected.split()


def test_architectures_that_are_left_out_are_named(install, capsys):
    install(torch=TORCH_12)
    said = capsys.readouterr().err
    assert "not sm_50" in said and "does not know sm_120" in said


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"torch": TORCH_12}, "than torch does, which uses CUDA 12"),
        ({"newest_cuda": 12}, "than this machine's, which runs CUDA 12"),
    ],
)
def test_a_toolkit_that_needs_a_newer_driver_is_used_only_on_demand(
    install, capsys, machine, words
):
    assert words in install("13.0", **machine).why_not
    capsys.readouterr()
    assert install("13.0", **machine, NAGSAMPLE_CUDA="1").targets
    assert words in capsys.readouterr().err


def test_a_toolkit_that_the_driver_runs_need_not_be_torchs(install):
    assert install("13.0", torch=TORCH_12, newest_cuda=13).major == 13
    assert install("12.4", torch=TorchCuda(13, ["sm_90"])).major == 12


def after_loading(loaded, code, folder, **environment):
    """The recipe is imported without the package, to spare the time that torch takes."""
    start = f"import ctypes, pathlib; ctypes.CDLL({str(loaded)!r}, ctypes.RTLD_LOCAL)"
    done = subprocess.run(
        [sys.executable, "-c", f"{start}; from _build import cuda, driver; {code}"],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder / "path"), **environment},
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "path").mkdir()
    (tmp_path / "path/_build").symlink_to(ROOT / "torch_nagsample/_build")
    return tmp_path


@pytest.mark.parametrize(("torchs", "used"), [(12, "2\n"), (13, "1\n")])
def test_the_runtime_is_the_loaded_one_and_else_the_copy(install, recipe, torchs, used):
    install()
    (recipe / "a toolkit/lib/libcudart.so.12").unlink()
    loaded = library(recipe / f"torch/libcudart.so.{torchs}", "long stand_in(void) { return 2; }")
    code = f"print(ctypes.CDLL('native/{cuda_library.LIBRARY}').ns_cuda_backend())"
    assert after_loading(loaded, code, recipe) == used


@pytest.mark.parametrize(("wanted", "words"), [("", "only the CPU"), ("1", "BuildError")])
def test_a_loaded_runtime_that_lacks_a_function(install, recipe, wanted, words):
    install()
    loaded = library(recipe / "torch/libcudart.so.12", "int other;")
    code = "cuda.check_that_it_loads(pathlib.Path('native'))"
    said = after_loading(loaded, code, recipe, NAGSAMPLE_CUDA=wanted)
    assert words in said and "undefined symbol: stand_in" in said


@pytest.mark.parametrize(("status", "expected"), [(0, "12\n"), (34, "None\n")])
def test_the_drivers_version(recipe, status, expected):
    """34 is what the toolkit's stub of the driver gives."""
    code = f"int cuDriverGetVersion(int *version) {{ *version = 12080; return {status}; }}"
    loaded = library(recipe / "libcuda.so.1", code)
    assert after_loading(loaded, "print(driver.newest_cuda())", recipe) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("class version: cuda = '12.1'", TorchCuda(12, ["sm_80", "compute_80"])),
        ("class version: cuda = None", None),
        ("raise OSError", None),
    ],
)
def test_asking_torch(tmp_path, monkeypatch, source, expected):
    flags = "class _C: _cuda_getArchFlags = lambda: 'sm_80 compute_80'\nTensor = UntypedStorage = 0"
    (tmp_path / "torch.py").write_text(f"print('a banner', end='')\n{flags}\n{source}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert installed_torch.find() == expected


FAILED = Record("/bin/nvcc", why_not="it is too old")


@pytest.mark.parametrize(
    ("record", "torchs", "drivers", "wanted", "warns"),
    [
        (FAILED, "12.1", 12, "", True),
        (FAILED, "12.1", 12, "0", False),
        (FAILED, "12.1", None, "", False),
        (FAILED, None, 12, "", False),
        (Record(why_not="there is no nvcc"), "12.1", 12, "", False),
    ],
)
def test_import_warns_where_a_toolkit_has_left_a_gpu_idle(
    tmp_path, monkeypatch, record, torchs, drivers, wanted, warns
):
    record.write(tmp_path)
    monkeypatch.setattr(_library, "_NATIVE", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", torchs)
    monkeypatch.setattr(driver, "newest_cuda", lambda: drivers)
    monkeypatch.setenv("NAGSAMPLE_CUDA", wanted)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _library.load()
    assert ["because it is too old" in str(each.message) for each in caught] == [True] * warns


@pytest.mark.parametrize(
    ("address", "drivers", "words"),
    [
        (1, 12, "with CUDA 13, and the driver runs only CUDA 12"),
        (0, 13, "do not load"),
        (1, 13, None),
    ],
)
def test_kernels_that_were_built_and_cannot_run(tmp_path, monkeypatch, address, drivers, words):
    Record("/bin/nvcc", 13, ["sm_90"]).write(tmp_path)
    bound = library(tmp_path / "ops.so", f"long ns_cuda_backend(void) {{ return {address}; }}")
    monkeypatch.setattr(_library, "_NATIVE", tmp_path)
    monkeypatch.setattr(_library, "library_path", lambda: bound)
    monkeypatch.setattr(driver, "newest_cuda", lambda: drivers)
    assert words in _library.why_no_cuda() if words else _library.why_no_cuda() is None
