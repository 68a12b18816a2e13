"""The parts of the check, with the most telling first, and the time that each may take."""

import functools
import os
import re
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from . import child, machine
from .machine import MISSING
from .report import FAILED, NOT_RUN, PASSED, SPEED, Outcome, Report

WHOLE_SECONDS = 540
# For stopping a child and writing the report.
SECONDS_TO_END = 15
# A child that prints nothing for this long has hung: a kernel may never have ended.
PATIENCE = 90

EVERY_OPERATOR = "tests/ops/test_every_operator.py"
BAD_INPUT = [
    f"tests/ops/test_rules.py::test_{name}"
    for name in (
        "the_function_is_the_operator",
        "errors_name_the_argument_and_the_value",
        "empty_inputs",
        "malformed_input_is_an_error_or_has_one_answer",
    )
]
SANITIZERS = {
    "memcheck": [EVERY_OPERATOR, *BAD_INPUT],
    "synccheck": [EVERY_OPERATOR],
    "initcheck": [EVERY_OPERATOR],
    "racecheck": [EVERY_OPERATOR],
}
SANITIZER_OPTIONS = [
    "--error-exitcode=1",
    "--print-limit=20",
    # Importing torch can take longer than the tool waits for a first call of CUDA.
    "--launch-timeout=0",
    # Libraries probe the driver with calls that may fail. A call of ours that fails raises.
    "--report-api-errors=no",
]


class Setup(NamedTuple):
    device: str
    size: int
    facts: dict


def _judged(name: str, done: child.Done, summary: str | None = None) -> Outcome:
    if done.hung:
        return Outcome(name, FAILED, f"it printed nothing for {PATIENCE} s", done.output)
    if done.status is not None:
        status = FAILED if done.status else PASSED
        return Outcome(name, status, summary or done.last_line(), done.output)
    # What pytest, the stress part or a sanitizer had found by then still counts.
    if re.search(r"\b[1-9]\d* (failed|errors?|hazards?|of \d+ runs differ)\b", done.output):
        return Outcome(name, FAILED, "time ran out, after a failure", done.output)
    return Outcome(name, NOT_RUN, "time ran out, with no failure so far", done.output)


def _pytest(setup: Setup) -> list[str]:
    options = ["-q", "--tb=short", "--color=no", "--trials=1", "-o", "faulthandler_timeout=80"]
    return [sys.executable, "-m", "pytest", *options, "--backends", setup.device, "-m", "not slow"]


def build(setup: Setup, seconds: float) -> Iterator[Outcome]:
    demand = {"NAGSAMPLE_CUDA": "1"} if setup.device == "cuda" else {}
    command = [sys.executable, "-m", "gpu_check.recipe", setup.device]
    yield _judged("build", child.run(command, seconds, **demand))


def _workers(setup: Setup) -> list[str]:
    """After a fault of the device a worker ends itself, and pytest-xdist starts a new one."""
    if setup.facts["pytest-xdist"] == MISSING:
        return []
    # Each worker holds a CUDA context and some large inputs.
    count = min(len(os.sched_getaffinity(0)), int(setup.facts.get("GPU memory, GiB", 6)) // 3, 8)
    return ["-n", str(max(count, 1)), "--dist=worksteal"]


def operators(setup: Setup, seconds: float) -> Iterator[Outcome]:
    yield _judged("operators", child.run([*_pytest(setup), EVERY_OPERATOR], seconds, PATIENCE))


def _for_want_of(absent: list[str], results: str) -> tuple[int, int]:
    """How many tests failed only as one of these packages is absent, and how many for another
    reason."""
    faults = [
        node for node in ElementTree.parse(results).iter() if node.tag in ("failure", "error")
    ]
    words = [f"{start}{name}" for name in absent for start in ("the package ", "No module named '")]
    messages = [fault.get("message", "") for fault in faults]
    count = sum(
        text.startswith(("ImportError", "ModuleNotFoundError")) and any(w in text for w in words)
        for text in messages
    )
    return count, len(faults) - count


def tests(setup: Setup, seconds: float) -> Iterator[Outcome]:
    # The tests of files have no GPU part, and need packages that the machine may lack.
    command = [*_pytest(setup), *_workers(setup), "--ignore=tests/io", "--durations=5"]
    absent = [name for name in machine.EXTRAS if setup.facts[name] == MISSING]
    with tempfile.TemporaryDirectory() as folder:
        results = f"{folder}/results.xml"
        done = child.run([*command, f"--junit-xml={results}"], seconds, PATIENCE)
        ended = absent and done.status == 1 and Path(results).exists()
        lacking, others = _for_want_of(absent, results) if ended else (0, 0)
    if lacking and not others:
        done = child.Done(0, re.sub(r"^\d+ failed, ", "", done.last_line()))
    yield _judged("tests", done)
    if lacking:
        yield Outcome("extras", NOT_RUN, f"{lacking} tests need: pip install {' '.join(absent)}")


def stress(setup: Setup, seconds: float) -> Iterator[Outcome]:
    command = [sys.executable, "-m", "gpu_check.stress", setup.device, str(5 * setup.size), "100"]
    yield _judged("stress", child.run(command, seconds, PATIENCE))


def sanitize(tool: str, setup: Setup, seconds: float) -> Iterator[Outcome]:
    end, program = time.monotonic() + seconds, machine.find_sanitizer()
    if not program or setup.device != "cuda":
        yield Outcome(tool, NOT_RUN, "it needs a GPU, and compute-sanitizer beside nvcc or on PATH")
        return
    done = child.run(
        [program, f"--tool={tool}", *SANITIZER_OPTIONS, *_pytest(setup), *SANITIZERS[tool]],
        seconds,
        PATIENCE,
        # Without caching, each tensor is an allocation whose ends the sanitizer knows.
        PYTORCH_NO_CUDA_MEMORY_CACHING="1",
    )
    outcome = _judged(
        tool,
        done,
        "; ".join(re.findall(r"\d+ (?:passed|failed).*|\w+ SUMMARY.*", done.output)[-2:]),
    )
    # The tool can exit with 0 although it has not started the program.
    if done.status == 0 and not re.search(r"\d+ passed(?s:.*)SUMMARY", done.output):
        outcome = Outcome(tool, FAILED, "it did not see the tests to their end", done.output)
    if outcome.status == FAILED:
        # Some containers and drivers refuse the tool, which is no fault of the kernels.
        control = "import torch; print('sum', torch.ones(9, device='cuda').sum().item())"
        command = [program, *SANITIZER_OPTIONS, sys.executable, "-c", control]
        plain = child.run(command, end - time.monotonic())
        if plain.status is not None and (plain.status or "sum 9.0" not in plain.output):
            outcome = Outcome(tool, NOT_RUN, "it fails here even on plain PyTorch", plain.output)
    yield outcome


def _time_all_cases(setup: Setup, seconds: float) -> child.Done:
    """A fault of the device ends the process, so a new one goes on after the case that failed."""
    end, output = time.monotonic() + seconds, ""
    while True:
        started = re.findall(r"^timing (\w+)", output, re.MULTILINE)
        command = [sys.executable, "-m", "gpu_check.timing", setup.device, str(setup.size)]
        done = child.run([*command, "--without", *started], end - time.monotonic(), PATIENCE)
        output += done.output
        last = re.findall(r"^timing (\w+)", done.output, re.MULTILINE)[-1:]
        if not last or not (done.status or done.hung):
            return done._replace(output=output)
        output += f"\ncase {last[0]}: wrong, as it crashed or hung\n"


def speed(setup: Setup, seconds: float) -> Iterator[Outcome]:
    done = _time_all_cases(setup, seconds)
    cases = {}
    for name, word in re.findall(r"^case (\w+): (\w+)", done.output, re.MULTILINE):
        cases.setdefault(word, {})[name] = None
    timed = len(cases.get("met", [])) + len(cases.get("missed", []))

    # Results are compared before they are timed, and a wrong one or a crash is no matter of speed.
    if "wrong" in cases:
        yield Outcome("agreement", FAILED, f"wrong or raising: {', '.join(cases['wrong'])}")
    elif done.status or done.hung:
        yield Outcome("agreement", FAILED, done.last_line())
    else:
        yield Outcome(
            "agreement", PASSED if timed else NOT_RUN, f"{timed} cases, with stock PyTorch"
        )

    notes = [f"{len(cases.get('met', []))} of {timed} targets met"]
    words = {"missed": "missed", "oversized": "out of memory", "wrong": "not timed"}
    notes += [f"{text}: {', '.join(cases[word])}" for word, text in words.items() if word in cases]
    notes += [] if done.status == 0 else ["stopped before the last case"]
    status = "missed" if "missed" in cases else "met" if len(notes) == 1 and timed else "partial"
    yield Outcome(SPEED, status, "; ".join(notes), done.output)


PARTS = {
    "build": build,
    "operators": operators,
    "speed": speed,
    "memcheck": functools.partial(sanitize, "memcheck"),
    "tests": tests,
    "stress": stress,
    **{tool: functools.partial(sanitize, tool) for tool in SANITIZERS if tool != "memcheck"},
}
WITHOUT_PYTEST = ("build", "speed", "stress")


def run_parts(chosen: Collection[str], setup: Setup, report: Report, end: float) -> None:
    """`end` is on the clock of time.monotonic()."""
    obstacle = None
    if setup.device == "cuda" and setup.facts["GPU"] == MISSING:
        obstacle = f"no GPU is seen by torch ({setup.facts['torch']})"
    names = [name for name in PARTS if name == "build" or name in chosen]
    for name in names:
        seconds = end - SECONDS_TO_END - time.monotonic()
        # Nothing runs without the build. Any other slow part must leave time for those after it.
        if name not in ("build", names[-1]):
            seconds *= 0.6
        lacks_pytest = name not in WITHOUT_PYTEST and setup.facts["pytest"] == MISSING
        if obstacle or lacks_pytest or seconds < 5:
            reason = "pip install pytest pytest-xdist" if lacks_pytest else "no time was left"
            report.add(Outcome(name, NOT_RUN, obstacle or reason))
            continue
        print(f"{name}: running, for at most {seconds:.0f} s", flush=True)
        for outcome in PARTS[name](setup, seconds):
            report.add(outcome)
            if name == "build" and outcome.status != PASSED:
                obstacle = "the build failed" if outcome.status == FAILED else "nothing was built"
    report.finished = True
    report.write()
