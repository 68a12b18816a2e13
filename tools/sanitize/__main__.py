"""`make sanitize`: the kernels under the address, undefined-behaviour and thread sanitizers."""

import os
import subprocess
import sys
from pathlib import Path

import cuda_on_host
from cuda_on_host import CSRC

from torch_nagsample._build import toolchain

ROOT = CSRC.parent
CC = toolchain.compiler("CC", "cc")
MEMORY = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
PROPERTY_TESTS = [
    "tests/ops",
    "tests/graph",
    "-m",
    "not slow",
    "-k",
    "not (large or beyond_2 or huge or real)",
]


def objects(name: str, flags: list[str], *extra: Path) -> list[Path]:
    command = [*CC, "-std=c11", "-O1", "-g1", *toolchain.kernel_flags(), *flags, f"-I{CSRC}"]
    sources = [*sorted(CSRC.glob("cpu/**/*.c")), *extra]
    return toolchain.compile_all(
        {ROOT / f"build/{name}/{s.stem}.o": [*command, s] for s in sources}
    )


def run_driver(name: str, flags: list[str]) -> None:
    program = ROOT / f"build/{name}/driver"
    toolchain.run(
        [
            *toolchain.compiler("CXX", "c++"),
            *flags,
            "-std=c++17",
            "-g1",
            f"-I{CSRC}",
            CSRC / "ops/blocks.cpp",
            *objects(name, flags, Path(__file__).with_name("driver.c")),
            "-lm",
            "-pthread",
            "-o",
            program,
        ]
    )
    # ThreadSanitizer cannot map its shadow memory under the widest address randomisation.
    said = toolchain.run(["setarch", os.uname().machine, "-R", program])
    print(said.splitlines()[-1])


def run_property_tests() -> None:
    folder = ROOT / "build/address"
    libraries = {
        "NAGSAMPLE_TEST_CPU_KERNELS": toolchain.link_library(
            [*CC, *MEMORY, *objects("address", MEMORY)], folder / "libcpu.so"
        ),
        "NAGSAMPLE_TEST_HOST_KERNELS": cuda_on_host.build(folder / "cuda", flags=["-O1", *MEMORY]),
    }
    runtimes = [
        subprocess.check_output([*CC, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    # Python leaks by design, so leaks are the driver's to find.
    environment = {
        **os.environ,
        **libraries,
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    options = ["-q", "-n", "2", "--capture=sys", "--backends", "cpu,cuda-on-host", "--trials", "2"]
    subprocess.run(
        [sys.executable, "-m", "pytest", *options, *PROPERTY_TESTS],
        cwd=ROOT,
        env=environment,
        check=True,
    )


run_driver("thread", ["-fsanitize=thread"])
run_driver("address", MEMORY)
run_property_tests()
