"""Runs nvcc's PTX for csrc/cuda on the CPU. Call it from the project's root.

run test [pytest arguments]    the tests of the back end cuda-on-host, with checks of bounds
run races [pytest arguments]   the same with blocks side by side; any race fails
run cost [cases] [options]     launches, waits, traffic and serial instructions of the benchmarks
run budgets                    fails if one of those is above its budget
run registers                  fails if a kernel takes too many registers or too much stack
run selftest                   the emulator's own test
run build                      only builds, and prints the library's path
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from torch_nagsample._build.toolchain import BuildError

from . import costs, registers, selftest, settings
from .build import build_library
from .translate import UnsupportedError


def test(arguments: list[str], checks: dict[str, str]) -> int:
    # With --capture=sys, the message of a fault is not lost when the process aborts.
    options = ["--backends", "cuda-on-host", "--capture=sys", "--trials", "2", "-m", "not slow"]
    environment = {**os.environ, **checks, "NAGSAMPLE_TEST_HOST_KERNELS": str(build_library())}
    command = [sys.executable, "-m", "pytest", "-q", *options, *arguments]
    return subprocess.run(command, env=environment, check=False).returncode


def find_races(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "races.txt")
        status = test(arguments, settings.finding_races(file))
        races = sorted(set(file.read_text().splitlines()))
    return verdict([f"race in {race}" for race in races], "no race was found") or status


def verdict(problems: list[str], otherwise: str) -> int:
    print(*(problems or [otherwise]), sep="\n")
    return int(bool(problems))


def main() -> int | str:
    match sys.argv[1:]:
        case ["test", *arguments]:
            return test(arguments, settings.checking_bounds())
        case ["races", *arguments]:
            return find_races(arguments)
        case ["cost", *arguments]:
            costs.main(arguments)
        case ["budgets"]:
            return verdict(costs.over_budget(), "every case is within its budget")
        case ["registers"]:
            return verdict(registers.over_limit(), "every kernel is within its limits")
        case ["selftest"]:
            return verdict(selftest.failures(), "the self-test has passed")
        case ["build"]:
            print(build_library())
        case _:
            return __doc__
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BuildError as error:
        sys.exit(str(error))
    except UnsupportedError as error:
        sys.exit(f"{error}\nThe emulator's README says how to add an instruction.")
