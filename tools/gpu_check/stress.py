"""python -m gpu_check.stress DEVICE SIZE REPEATS: large calls must give the CPU's bits every time.

compute-sanitizer looks for races only in shared memory. Blocks that wait for each other, in scans,
sorts and selects, and those that fill a hash table together, are tested here.
"""

import sys
from collections.abc import Callable

import torch
from torch.utils._pytree import tree_leaves

import torch_nagsample as ns


def calls(size: int) -> dict[str, tuple[Callable, list[torch.Tensor]]]:
    """Each has about `size` elements or edges."""
    index, nodes = torch.randint(size // 16, (size,)), size // 8
    sources = torch.arange(size) // 8
    edges = torch.stack([sources, (sources + torch.randint(1, 40, (size,))) % nodes])
    features = torch.rand(nodes, 3) / 4 + (torch.arange(nodes) // 500 % 2)[:, None]
    return {
        "scan": (ns.consecutive_cluster, [index * 5]),
        "sort": (ns.group_by, [index]),
        "select": (lambda weights: ns.weighted_sample(weights, size // 3, 0), [torch.rand(size)]),
        "partition": (lambda x, links: ns.partition(x, links, 0.02), [features, edges]),
    }


def differing_runs(work: Callable, arguments: list[torch.Tensor], device: str, repeats: int) -> int:
    expected = [result.to(device) for result in tree_leaves(work(*arguments))]
    arguments = [argument.to(device) for argument in arguments]
    runs = (tree_leaves(work(*arguments)) for _ in range(repeats))
    return sum(not all(map(torch.equal, results, expected)) for results in runs)


def main(device: str, size: int, repeats: int) -> bool:
    torch.manual_seed(0)
    faults = 0
    for name, (work, arguments) in calls(size).items():
        count = differing_runs(work, arguments, device, repeats)
        print(f"{name}: {count} of {repeats} runs differ from the CPU")
        faults += count
    print(f"{faults} runs differ, of {repeats} for each primitive on {size:,} elements")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
