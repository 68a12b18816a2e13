"""The verdicts and the report of `make gpu-check`, with stand-ins for what needs a GPU."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from gpu_check import child, machine, parts, stress, timing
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
    "gpu_check.stress": Done(0, "0 runs differ"),
    "test_every_operator": Done(0, "7 passed in 1s"),
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Runs the parts on children that answer at once, by a word of their commands."""

    def run(answers=(), chosen=parts.PARTS, sanitizer="compute-sanitizer", **facts):
        def answer(command, seconds, patience=None, **environment):
            for word, done in [*dict(answers).items(), *FINE.items()]:
                if word in " ".join(command):
                    return done(seconds) if callable(done) else done

        monkeypatch.setattr(child, "run", answer)
        monkeypatch.setattr(machine, "find_sanitizer", lambda: sanitizer)
        report = Report(tmp_path / "report.txt")
        end = parts.time.monotonic() + parts.WHOLE_SECONDS
        parts.run_parts(chosen, parts.Setup("cuda", 9, FACTS | facts), report, end)
        return report.exit_status(), report.path.read_text()

    return run


CASES = {
    "all is well": (
        {},
        0,
        "Correctness: passed (passed: build, operators, agreement, memcheck, tests, stress, "
        "synccheck, initcheck, racecheck)\nSpeed: met (2 of 2 targets met)",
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
    "a hang": ({"tests/io": Done(None, "...", hung=True)}, 1, "FAILED   it printed nothing"),
    "no time for the tests": ({"tests/io": Done(None, "9 passed")}, 2, "not run: tests)"),
    "no time for a sanitizer": ({"racecheck": Done(None, "0 hazards")}, 0, "not run: racecheck)"),
    "a failure, then no time": ({"tests/io": Done(None, "10 failed")}, 1, "(failed: tests;"),
    "other bits under stress": ({"stress": Done(1, "3 runs differ")}, 1, "(failed: stress;"),
    "a race": (
        {"racecheck": Done(1, "5 passed\n========= RACECHECK SUMMARY: 2 hazards")},
        1,
        "racecheck   FAILED   5 passed; RACECHECK SUMMARY: 2 hazards",
    ),
    "a sanitizer that starts nothing": (
        {"ones": Done(0, ""), "--tool": Done(0, "")},
        0,
        "not run: memcheck",
    ),
    "a sanitizer that loses the tests": ({"memcheck": Done(0, "")}, 1, "(failed: memcheck;"),
    "a refused sanitizer": (
        {"ones": Done(1, "Device not supported"), "--tool": Done(1, "")},
        0,
        "Device not supported",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_only_correctness_decides_the_exit_status(check, case):
    answers, expected, words = CASES[case]
    status, text = check(answers)
    assert status == expected and words in text


def test_a_missing_sanitizer_is_a_line_and_the_rest_runs(check):
    status, text = check(sanitizer=None)
    assert status == 0 and "initcheck, racecheck)\nSpeed: met" in text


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
    tests, *extras = parts.tests(
        parts.Setup("cuda", 9, FACTS | {"h5py": h5py, "pytest-xdist": machine.MISSING}), 60
    )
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
    assert "not shown (passed: build, operators, agreement; the run did not finish)" in text


def test_the_limits_hold_where_every_child_takes_all_its_time(check, monkeypatch):
    spent = []
    monkeypatch.setattr(parts, "time", type("Clock", (), {"monotonic": lambda: sum(spent)}))

    def take_all(seconds):
        spent.append(seconds)
        return Done(None, "")

    status, text = check({"recipe": Done(0, "built"), "": take_all})
    assert status == 2 and "no time was left" in text and "FAILED" not in text
    assert len(spent) > 3 and sum(spent) <= parts.WHOLE_SECONDS - parts.SECONDS_TO_END


def test_timing_goes_on_in_a_new_process_after_a_crash(check):
    status, text = check(
        {
            "--without a b": Done(0, "timing c\ncase c: met 1x"),
            "timing": Done(-11, "timing a\ncase a: met 1x\ntiming b\n"),
        }
    )
    assert status == 1 and "wrong or raising: b" in text and "2 of 2 targets met" in text


def test_a_silent_child_has_hung_and_a_slow_one_has_not(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "log_path", tmp_path / "log")
    assert child.run(["sh", "-c", "echo first; sleep 60"], 50, patience=1) == (
        None,
        "first\n",
        True,
    )
    assert child.run(["sh", "-c", "echo second; sleep 60"], 1) == (None, "second\n", False)
    assert [line for line in child.log_path.read_text().split("\n") if line.isalpha()] == [
        "first",
        "second",
    ]


def test_the_stress_part_counts_runs_with_other_bits():
    assert stress.differing_runs(torch.rand_like, [torch.ones(9)], "cpu", 3) == 3
    assert not stress.main("cpu", 4000, 2)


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
    theirs = {"fast": lambda: one, "slow": lambda: one, "bad": lambda: -one, "big": lambda: one}
    theirs["alone"] = oversized
    for name, work in theirs.items():
        ours = oversized if name == "big" else lambda: one
        contest = cases.Contest(ours, work, {}, 8, size=cases.Size(1, "value"))
        monkeypatch.setitem(cases.CASES, name, (lambda *_, contest=contest: contest, ("scan",)))
    monkeypatch.setattr(timing, "TARGETS", {"fast": 0, "slow": 1e9})
    timing.time_cases(theirs, "cpu", 9)
    status, text = check({"timing": Done(0, capsys.readouterr().out)})
    assert status == 1 and "wrong or raising: bad" in text
    assert "case alone: timed alone, as stock PyTorch fails" in text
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


_AFTER_A_FAULT = """
import torch

def test_that_faults():
    def synchronize():
        raise RuntimeError("an illegal memory access")

    torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, synchronize
    synchronize()

def test_that_follows():
    assert not torch.cuda.is_initialized()
"""


@pytest.mark.parametrize(
    ("workers", "words"), [(["-n", "1"], "1 failed, 1 passed"), ([], "has broken this process")]
)
def test_no_test_runs_in_a_process_whose_device_has_faulted(tmp_path, workers, words):
    (tmp_path / "test_some.py").write_text(_AFTER_A_FAULT)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "conftest", *workers]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}
    environment.pop("PYTEST_XDIST_WORKER", None)
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert words in done.stdout and "2 failed" not in done.stdout
    assert "an illegal memory access" in done.stdout + done.stderr
