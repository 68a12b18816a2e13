"""The emulator's own test: right kernels give right results, and each check can fail."""

import signal
from collections.abc import Iterator

from benchmarks.cases import Budget
from torch_nagsample._build import toolchain

from .. import build, costs, registers, settings
from ..translate import UnsupportedError, translate
from . import planted
from .programs import build_program, run

UNKNOWN = ["frobnicate.b32 %r1, %r1", "add.strange.s32 %r1, %r1, 1", "mov.u32 %r1, %strange"]


def of_kernels() -> Iterator[str]:
    program = build_program("main.cu", build.ptx_compiler())
    for outcome in run(program, "all"), run(program, "race-free", finds_races=True):
        print(outcome.output, end="")
        if outcome.status or outcome.races:
            yield f"right kernels have failed\n{outcome.races}"
    faults = run(program, "list-faults").output.splitlines()
    for words in faults:
        if "between" in words:
            is_reported = words in run(program, words, finds_races=True).races
        else:
            bounds = settings.checking_bounds() if words.startswith("global") else {}
            outcome = run(program, words, **bounds)
            is_reported = outcome.status == -signal.SIGABRT and words in outcome.output
        if not is_reported:
            yield f"not reported: {words}"
    print(f"{len(faults)} wrong kernels were run")


def of_unknown_instructions() -> Iterator[str]:
    for text in UNKNOWN:
        try:
            translate(f".entry k() {{ .reg .b32 %r<2>; {text}; }}", "entry")
            yield f"not refused: {text}"
        except UnsupportedError as error:
            if text not in str(error):
                yield f"not named in its error: {text}"


def of_budgets() -> Iterator[str]:
    budget = Budget(launches=4, waits=1, bytes_per_element=98, serial=500)
    counts = budget._asdict()
    wrong = [(counts | {name: most + 1}, budget) for name, most in counts.items()]
    wrong += [(counts | {"launches": 0}, budget), (counts, None)]
    if costs.violations("case", counts, budget):
        yield "a case at its budget was refused"
    yield from (f"within budget: {case}" for case in wrong if not costs.violations("case", *case))


def of_registers() -> Iterator[str]:
    ptx = build.BUILD / "greedy.ptx"
    source = build.HERE / "selftest/greedy.cu"
    toolchain.run([*build.ptx_compiler(), "-ptx", source, "-o", ptx])
    refused = sorted(line.split()[0] for line in registers.violations(registers.usages(ptx)))
    if refused != ["deep_stack", "many_registers"]:
        yield f"the limits of registers and stack refused {refused}"


def failures() -> list[str]:
    parts = of_kernels, of_unknown_instructions, of_budgets, of_registers, planted.failures
    with build.locked():
        return [failure for part in parts for failure in part()]
