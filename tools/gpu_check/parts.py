"""The parts of the check, and the time that each may take."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from . import child, machine
from .machine import MISSING
from .report import FAILED, NOT_RUN, PASSED, SPEED, Outcome

# Short of 10 and 30 minutes by the time that it takes to start, and to stop a child that hangs.
PART_SECONDS, WHOLE_SECONDS = 540, 1500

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
# The slowest is last, where it gets all the time that the others have left.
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


def _judged(name, done, summary=None):
    """A hang is a failure: a kernel may never have ended."""
    if done.status is None:
        return Outcome(name, FAILED, "stopped at its time limit", done.output)
    return Outcome(
        name, FAILED if done.status else PASSED, summary or done.last_line(), done.output
    )


def _pytest(setup):
    options = ["-q", "--tb=short", "--color=no", "-o", "faulthandler_timeout=240"]
    return [sys.executable, "-m", "pytest", *options, "--backends", setup.device, "-m", "not slow"]


def build(setup, seconds):
    demand = {"NAGSAMPLE_CUDA": "1"} if setup.device == "cuda" else {}
    command = [sys.executable, "-m", "gpu_check.recipe", setup.device]
    yield _judged("build", child.run(command, seconds, **demand))


def _for_want_of(absent, results):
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


def tests(setup, seconds):
    if setup.facts["pytest"] == MISSING:
        yield Outcome("tests", NOT_RUN, "pip install pytest pytest-xdist")
        return
    # Each worker holds a CUDA context and some large inputs.
    count = min(len(os.sched_getaffinity(0)), int(setup.facts.get("GPU memory, GiB", 0)) // 3, 8)
    workers = ["-n", str(count)] if count > 1 and setup.facts["pytest-xdist"] != MISSING else []
    # The tests of files have no GPU part, and need packages that the machine may lack.
    command = [*_pytest(setup), *workers, "--ignore=tests/io", "--durations=5"]
    absent = [name for name in machine.EXTRAS if setup.facts[name] == MISSING]
    with tempfile.TemporaryDirectory() as folder:
        results = f"{folder}/results.xml"
        done = child.run([*command, f"--junit-xml={results}"], seconds)
        ended = absent and done.status == 1 and Path(results).exists()
        lacking, others = _for_want_of(absent, results) if ended else (0, 0)
    if lacking and not others:
        done = child.Done(0, re.sub(r"^\d+ failed, ", "", done.last_line()))
    yield _judged("tests", done)
    if lacking:
        yield Outcome("extras", NOT_RUN, f"{lacking} tests need: pip install {' '.join(absent)}")


def _sanitizer_obstacle(setup, program, seconds):
    if not program:
        return "there is no compute-sanitizer beside nvcc or on PATH", ""
    if setup.facts["pytest"] == MISSING:
        return "pip install pytest", ""
    # Some containers and drivers refuse the tool, which is no fault of the kernels.
    control = f"import torch; print('sum', torch.ones(9, device={setup.device!r}).sum().item())"
    done = child.run([program, *SANITIZER_OPTIONS, sys.executable, "-c", control], seconds)
    if done.status != 0 or "sum 9.0" not in done.output:
        return "compute-sanitizer fails here even on plain PyTorch", done.output
    return None


def sanitizers(setup, seconds):
    end, program = time.monotonic() + seconds, machine.find_sanitizer()
    if obstacle := _sanitizer_obstacle(setup, program, seconds / 4):
        yield Outcome("sanitizers", NOT_RUN, *obstacle)
        return
    for i, (tool, selection) in enumerate(SANITIZERS.items()):
        done = child.run(
            [program, f"--tool={tool}", *SANITIZER_OPTIONS, *_pytest(setup), *selection],
            # One that hangs leaves time for the others.
            (end - time.monotonic()) * (1 if i == len(SANITIZERS) - 1 else 0.6),
            # Without caching, each tensor is an allocation whose ends the sanitizer knows.
            PYTORCH_NO_CUDA_MEMORY_CACHING="1",
        )
        found = re.findall(r"\d+ (?:passed|failed).*|\w+ SUMMARY.*", done.output)
        # The tool can exit with 0 although it has not started the program.
        if done.status == 0 and not re.search(r"\d+ passed(?s:.*)SUMMARY", done.output):
            yield Outcome(tool, FAILED, "it did not see the tests to their end", done.output)
        else:
            yield _judged(tool, done, "; ".join(found[-2:]))


def speed(setup, seconds):
    command = [sys.executable, "-m", "gpu_check.timing", setup.device, str(setup.size)]
    done = child.run(command, seconds)
    cases = {}
    for name, word in re.findall(r"^case (\w+): (\w+)", done.output, re.MULTILINE):
        cases.setdefault(word, []).append(name)
    timed = len(cases.get("met", []) + cases.get("missed", []))

    # Results are compared before they are timed, and a wrong one or a crash is no matter of speed.
    if "wrong" in cases:
        yield Outcome("agreement", FAILED, f"wrong or raising: {', '.join(cases['wrong'])}")
    elif done.status:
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


PARTS = {"build": build, "tests": tests, "sanitizers": sanitizers, "speed": speed}


def run_parts(chosen, setup, report):
    end, obstacle = time.monotonic() + WHOLE_SECONDS, None
    if setup.device == "cuda" and setup.facts["GPU"] == MISSING:
        obstacle = f"no GPU is seen by torch ({setup.facts['torch']})"
    for name, part in PARTS.items():
        if name != "build" and name not in chosen:
            continue
        seconds = min(PART_SECONDS, end - time.monotonic())
        if obstacle or seconds < 1:
            report.add(Outcome(name, NOT_RUN, obstacle or "no time was left"))
            continue
        print(f"{name}: running, for at most {seconds / 60:.0f} minutes", flush=True)
        for outcome in part(setup, seconds):
            report.add(outcome)
            if name == "build" and outcome.status == FAILED:
                obstacle = "the build failed"
    report.finished = True
    report.write()
