"""python -m gpu_check.timing DEVICE SIZE: a line for each benchmark, as soon as it is known."""

import sys
import traceback

import torch

from benchmarks import report
from benchmarks.__main__ import CASES, run

# Times faster than stock PyTorch, set for an H100.
TARGETS, OTHER_TARGET = {"grid_sampling": 3, "chain_composed": 8}, 1.5


def time_cases(names, device, size):
    results = {}
    for name in names:
        try:
            results |= run([name], ["scan"], [size], [1], device, budget=0.5)
        except torch.cuda.OutOfMemoryError:
            print(f"case {name}: oversized for this GPU")
        except Exception:
            print(f"case {name}: wrong\n{traceback.format_exc()}")
        else:
            if not (ratio := results[name, "scan"][size].speedups(1).get("baseline")):
                continue
            target = TARGETS.get(name, OTHER_TARGET)
            print(
                f"case {name}: {'met' if ratio >= target else 'missed'} {target}x, at {ratio:.2f}x"
            )
    if results:
        print(report.table(results))


if __name__ == "__main__":
    time_cases([name for name in CASES if "loader" not in name], sys.argv[1], int(sys.argv[2]))
