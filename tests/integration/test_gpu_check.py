"""The verdicts and the report of `make gpu-check`, with stand-ins for what needs a GPU."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from gpu_check import child, machine, parts, timing
from gpu_check.child import Done
from gpu_check.report import Report
from inputs import ROOT

from benchmarks import cases

FACTS = {
    "torch": "2.11",
    "GPU": "one",
    **dict.fromkeys(["pytest", "pytest-xdist", *machine.EXTRAS], "1"),
}
FINE = {
    "gpu_check.recipe": Done(0, "for sm_90"),
    "--ignore=tests/io": Done(0, "9 passed in 1s"),
    "torch.ones": Done(0, "sum 9.0"),
    "--tool": Done(0, "5 passed in 1s\n========= ERROR SUMMARY: 0 errors"),
    "gpu_check.timing": Done(0, "case a: met 3x\ncase b: met 8x"),
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Runs the parts on children that answer at once, by a word of their commands."""

    def run(answers=(), chosen=parts.PARTS, sanitizer="compute-sanitizer", **facts):
        def answer(command, seconds, **environment):
            for word, done in [*dict(answers).items(), *FINE.items()]:
                if word in " ".join(command):
                    return done(seconds) if callable(done) else done

        monkeypatch.setattr(child, "run", answer)
        monkeypatch.setattr(machine, "find_sanitizer", lambda: sanitizer)
        report = Report(tmp_path / "report.txt")
        parts.run_parts(chosen, parts.Setup("cuda", 9, FACTS | facts), report)
        return report.exit_status(), report.path.read_text()

    return run


CASES = {
    "all is well": (
        {},
        0,
        "Correctness: passed (passed: build, tests, memcheck, synccheck, initcheck, racecheck, "
        "agreement)\nSpeed: met (2 of 2 targets met)",
    ),
    "slow": (
        {"timing": Done(0, "case a: missed")},
        0,
        "Speed: missed (0 of 1 targets met; missed: a",
    ),
    "timing cut short": ({"timing": Done(None, "case a: met")}, 0, "Speed: partial"),
    "nothing timed": ({"timing": Done(0, "case a: oversized")}, 0, "not run: agreement"),
    "a wrong result": ({"timing": Done(0, "case a: wrong")}, 1, "FAILED (failed: agreement;"),
    "a crash while timing": ({"timing": Done(-11, "case a: met")}, 1, "(failed: agreement;"),
    "a failing build": ({"recipe": Done(1, "old")}, 1, "tests       not run  the build failed"),
    "a failing test": ({"tests/io": Done(1, "E  differs\n1 failed")}, 1, "== tests\nE  differs"),
    "no test collected": ({"tests/io": Done(5, "")}, 1, "(failed: tests;"),
    "a hang": ({"tests/io": Done(None, "...")}, 1, "FAILED   stopped at its time limit"),
    "a race": (
        {"racecheck": Done(1, "5 passed\n========= RACECHECK SUMMARY: 2 hazards")},
        1,
        "racecheck   FAILED   5 passed; RACECHECK SUMMARY: 2 hazards",
    ),
    "a sanitizer that starts nothing": ({"ones": Done(0, "")}, 0, "not run: sanitizers"),
    "a sanitizer that loses the tests": ({"memcheck": Done(0, "")}, 1, "(failed: memcheck;"),
    "a refused sanitizer": ({"ones": Done(1, "Device not supported")}, 0, "Device not supported"),
}


@pytest.mark.parametrize("case", CASES)
def test_only_correctness_decides_the_exit_status(check, case):
    answers, expected, words = CASES[case]
    status, text = check(answers)
    assert status == expected and words in text


def test_a_missing_sanitizer_is_a_line_and_the_rest_runs(check):
    status, text = check(sanitizer=None)
    assert status == 0 and "not run: sanitizers)\nSpeed: met" in text


@pytest.mark.parametrize("lacking", ["GPU", "pytest"])
def test_without_the_tests_nothing_has_passed(check, lacking):
    status, text = check(**{lacking: machine.MISSING})
    assert status == 2 and "Correctness: not shown" in text


@pytest.mark.parametrize(
    ("h5py", "other", "expected"),
    [("missing", "pass", 0), ("missing", "assert 0, 'the package h5py'", 1), ("3", "pass", 1)],
)
def test_a_missing_extra_excuses_only_the_tests_that_need_it(
    tmp_path, monkeypatch, h5py, other, expected
):
    file = tmp_path / "test_some.py"
    file.write_text(
        f"def test_a(): raise ImportError('this needs the package h5py')\ndef test_b(): {other}"
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(parts, "_pytest", lambda _: [sys.executable, "-m", "pytest", "-q", file])
    tests, *extras = parts.tests(parts.Setup("cuda", 9, FACTS | {"h5py": h5py}), 60)
    assert tests.status == ["passed", "FAILED"][expected] and (
        expected or "1 passed" in tests.summary
    )
    assert [each.summary for each in extras] == ["1 tests need: pip install h5py"] * (h5py != "3")


def test_chosen_parts(check):
    assert "passed (passed: build, tests)\nSpeed: not run" in check(chosen=["tests"])[1]
    assert "Correctness: not checked" in check(chosen=["build"])[1]


def test_a_run_that_is_stopped_leaves_what_it_has_found(check, tmp_path):
    with pytest.raises(SystemExit):
        check({"memcheck": sys.exit})
    text = (tmp_path / "report.txt").read_text()
    assert "not shown (passed: build, tests; the run did not finish)" in text


def test_the_limits_hold_where_every_child_takes_all_its_time(check, monkeypatch):
    spent = []
    monkeypatch.setattr(parts, "time", type("Clock", (), {"monotonic": lambda: sum(spent)}))
    check({"": lambda seconds: spent.append(seconds) or Done(0, "sum 9.0")}, chosen=["sanitizers"])
    assert len(spent) == 6 and spent[0] < 600 and sum(spent[1:]) < 600 and min(spent) > 10
    spent.clear()
    _, text = check({"": lambda seconds: spent.append(seconds) or Done(0, "sum 9.0")})
    assert sum(spent) < 1800 and "Speed: not run (no time was left)" in text


def test_the_report_is_short_and_hides_the_home_folder(check):
    log = "\n".join([f"first in {Path.home()}/x", *["noise" * 999] * 9999, "last"])
    _, text = check({"tests/io": Done(1, log)})
    assert "first in ~/x" in text and "\nlast\n" in text and len(text) < 100_000


def test_a_child_that_hangs_is_stopped_with_its_own_children(tmp_path):
    done = child.run(["sh", "-c", "sleep 60 & echo $!; wait"], 0.5)
    assert done.status is None
    state, end = Path(f"/proc/{int(done.output)}/cmdline"), time.monotonic() + 9
    # A zombie has no command line.
    while subprocess.run(["cat", state], capture_output=True).stdout:
        assert time.monotonic() < end
    assert child.run([tmp_path / "absent"], 9).status == 127


@pytest.mark.parametrize(
    ("version", "remark"), [("68.2.2", True), ("missing", True), ("77", False)]
)
def test_an_old_setuptools_is_a_remark(monkeypatch, version, remark):
    monkeypatch.setattr(machine, "_package", lambda name: version)
    monkeypatch.setattr(child, "run", lambda *_: Done(1, "No module named 'torch'"))
    facts = machine.describe()
    assert ("needs 77" in facts["setuptools"]) == remark
    assert "No module named" in facts["torch"] and facts["GPU"] == facts["nvcc"] == machine.MISSING


def test_the_verdicts_read_what_the_timing_prints(check, monkeypatch, capsys):
    def oversized():
        raise torch.cuda.OutOfMemoryError

    one = torch.ones(1)
    theirs = {"fast": lambda: one, "slow": lambda: one, "bad": lambda: -one, "big": oversized}
    for name, work in theirs.items():
        contest = cases.Contest(lambda: one, work, {}, 8)
        monkeypatch.setitem(cases.CASES, name, (lambda *_, contest=contest: contest, ("scan",)))
    monkeypatch.setattr(timing, "TARGETS", {"fast": 0, "slow": 1e9})
    timing.time_cases(theirs, "cpu", 9)
    status, text = check({"timing": Done(0, capsys.readouterr().out)})
    assert status == 1 and "wrong or raising: bad" in text
    assert "1 of 2 targets met; missed: slow; out of memory: big; not timed: bad" in text


def test_the_sanitizers_tests_exist():
    for entry in parts.SANITIZERS["memcheck"]:
        path, _, name = entry.partition("::")
        assert f"def {name}" in (ROOT / path).read_text()


def test_the_command_without_a_gpu(tmp_path):
    done = subprocess.run(
        ["make", "gpu-check", f"PYTHON={sys.executable}", f"ARGS=--report '{tmp_path}/report'"],
        cwd=ROOT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    text = (tmp_path / "report").read_text()
    assert done.returncode and "Correctness: not shown" in done.stdout
    assert f"no GPU is seen by torch ({torch.__version__}" in text
