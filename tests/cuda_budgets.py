"""Holds the CUDA kernels to their budgets of launches, waits and memory traffic.

    python tests/cuda_budgets.py PATH/TO/ptx_emulator/run

Call it from the project's root. It prints the emulator's counts, and exits 1 if one is too high.
"""

import re
import subprocess
import sys
from typing import NamedTuple

ELEMENTS = 200_000


class Cost(NamedTuple):
    launches: int
    waits: int
    bytes_per_element: float


# For each case of the benchmark, on a scan.
BUDGETS = {
    "grid_cluster": Cost(4, 1, 98),
    "consecutive_cluster": Cost(11, 2, 72),
    "aggregate_mean": Cost(12, 1, 117),
    "aggregate_max": Cost(12, 1, 117),
    "group_by": Cost(15, 1, 139),
    "histogram": Cost(4, 1, 188),
    "instance_overlaps": Cost(24, 2, 361),
    "grid_sampling": Cost(28, 3, 324),
    "sparse_sample": Cost(24, 2, 96),
    "random_subset": Cost(12, 0, 78),
    "weighted_sample": Cost(14, 1, 192),
    "radius_nodes": Cost(14, 1, 268),
    "select_most": Cost(40, 4, 744),
    "select_ball": Cost(40, 4, 525),
    "chain_stepwise": Cost(250, 20, 4165),
    "chain_composed": Cost(250, 15, 1691),
    "k_hop": Cost(31, 2, 158),
    "to_csc": Cost(18, 1, 196),
    "neighbor_sample": Cost(70, 4, 169),
    "neighbor_weighted": Cost(100, 10, 572),
    "exclude_edges": Cost(16, 2, 311),
    "noise": Cost(1, 0, 9),
    "three_moves": Cost(2, 1, 80),
    "edge_features": Cost(12, 3, 390),
    "auto_contrast": Cost(3, 0, 56),
    "join_columns": Cost(1, 0, 66),
    "nearest_neighbors": Cost(20, 2, 6500),
    "radius": Cost(34, 5, 1700),
    "fps": Cost(27, 4, 205),
    "point_shapes": Cost(2, 1, 63),
    "terrain": Cost(115, 1, 39),
    "partition": Cost(320, 32, 710),
    "segment_graph": Cost(190, 58, 510),
    "preprocessing": Cost(1350, 225, 3500),
    "whole_list": Cost(250, 17, 2300),  # PyTorch adds 3 waits, which makes 20.
}

HEADER = re.compile(rf"^{ELEMENTS:,} elements +launches +copies +waits +B/el ", re.MULTILINE)
ROW = re.compile(r"^(\w+), scan +(\d+) +\d+ +(\d+) +([\d.]+) ", re.MULTILINE)


def violations(table: str) -> list[str]:
    """Of what `run cost` prints. A case that is missing, or that has no budget, is one too."""
    if not HEADER.search(table):
        return [f"the table is not that of {ELEMENTS:,} elements, or its columns have changed"]
    costs = {name: Cost(int(a), int(b), float(c)) for name, a, b, c in ROW.findall(table)}
    found = [f"{name} was not measured" for name in BUDGETS if name not in costs]
    for name, cost in costs.items():
        if name not in BUDGETS:
            found.append(f"{name} has no budget")
            continue
        if cost.launches == 0:
            found.append(f"{name} launched no kernel")
        for what, used, budget in zip(Cost._fields, cost, BUDGETS[name]):
            if used > budget:
                found.append(f"{name} has {used} {what.replace('_', ' ')}, but may have {budget}")
    return found


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        sys.exit(__doc__)
    command = [arguments[0], "cost", "--size", str(ELEMENTS), "--shapes", "scan"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    found = violations(table)
    print(table, *(found or ["every case is within its budget"]), sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
