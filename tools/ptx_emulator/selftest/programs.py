"""Builds and runs the self-test's programs."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torch_nagsample._build import toolchain

from .. import build, settings


class Outcome(NamedTuple):
    status: int
    output: str
    races: str


def build_program(source: str, compiler: Sequence[str]) -> Path:
    name = f"selftest_{Path(source).stem}"
    # The kernels that are wrong on purpose would draw warnings.
    objects = build.build_unit(name, [Path(__file__).with_name(source)], [*compiler, "-w"])
    program = build.BUILD / name / "program"
    toolchain.run(["g++", build.build_runtime(), *objects, "-o", program])
    return program


def run(program: Path, argument: str, finds_races: bool = False, **environment: str) -> Outcome:
    file = program.with_name("races.txt")
    checks = settings.finding_races(file) if finds_races else {}
    done = subprocess.run(
        [program, argument],
        env={**os.environ, **checks, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    return Outcome(done.returncode, done.stdout + done.stderr, file.read_text() if checks else "")
