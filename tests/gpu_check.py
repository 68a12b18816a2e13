"""`make gpu-check`: the tests on a GPU, compute-sanitizer, and speed beside stock PyTorch."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--backends", "cuda", "-m", "not slow"]
# Other cases must reach 1.5.
TARGETS = {"grid_sampling": 3, "chain_composed": 8}


def passes(command, **environment):
    return subprocess.run(command, cwd=ROOT, env={**os.environ, **environment}).returncode == 0


def is_fast_enough(device="cuda", size=4_000_000):
    sys.path.insert(0, str(ROOT))
    from benchmarks.__main__ import CASES, report, run

    cases = [name for name in CASES if not name.startswith("loader")]
    results = run(cases, ["scan"], [size], [1], device, budget=0.5)
    print(report.table(results))
    short = [
        name
        for (name, _), figures in results.items()
        if figures[size].speedups(1)["baseline"] < TARGETS.get(name, 1.5)
    ]
    print(f"under their targets: {', '.join(short) or 'none'}")
    return not short


def main():
    if not torch.cuda.is_available():
        raise SystemExit("make gpu-check needs a GPU, and this torch sees none")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    workers = ["-n", str(min(os.cpu_count(), 8))] if importlib.util.find_spec("xdist") else []
    small_set = [
        "tests/ops/test_rules.py",
        "-k",
        "function_is_the_operator or errors_name or empty",
    ]
    outcomes = {
        # The tests of files have no GPU part, and need packages that the machine may lack.
        "tests": passes([*PYTEST, *workers, "--ignore=tests/io"]),
        # Without caching, each tensor is an allocation whose ends the sanitizer knows.
        "compute-sanitizer": passes(
            ["compute-sanitizer", "--error-exitcode=1", *PYTEST, *small_set],
            PYTORCH_NO_CUDA_MEMORY_CACHING="1",
        ),
        "speed": is_fast_enough(),
    }
    print(", ".join(f"{name} {'passed' if ok else 'FAILED'}" for name, ok in outcomes.items()))
    raise SystemExit(not all(outcomes.values()))


if __name__ == "__main__":
    main()
