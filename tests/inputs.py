"""Random inputs, on the device of the back end under test."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import torch_nagsample as ns

FIXTURES = Path(__file__).parent / "fixtures"
ROOT = Path(__file__).parents[1]
INDEX_TYPES = [
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.uint16,
    torch.int32,
    torch.uint32,
    torch.uint64,
]
FLOAT_TYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]

t = torch.tensor


def ints(values):
    return torch.tensor(values, dtype=torch.long)


def mostly_thorough(values, quick):
    """Parameters of which a quick run takes those in `quick` alone."""
    return [pytest.param(x, marks=() if x in quick else pytest.mark.thorough) for x in values]


def device():
    return torch.empty(0).device


def child_environment(**extra):
    """For a new process that must import this checkout."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]), **extra}


def in_namespace(kind, set_up, command):
    isolated = ["unshare", "--map-root-user", kind, "sh", "-c", set_up, "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip(f"needs `unshare {kind}`, and leave to run `{set_up}` there")
    return [*isolated, *command]


def on_loopback_only(command):
    """In a network namespace of its own. Ray asks cloud metadata servers where it is running, even
    with usage statistics off, and a test must reach nothing beyond the machine."""
    return in_namespace("--net", 'ip link set lo up && exec "$@"', command)


def length(rng):
    """Around the sizes of the kernels' words and blocks."""
    return int(rng.choice([1, 2, 7, 63, 64, 65, 300, 513, 1100, 2500]))


def index(rng, n):
    """Shuffled, sorted or scanned, with empty groups and with a dominant one."""
    groups = int(rng.choice([1, 3, max(n // 4, 1), n, 3 * n]))
    values = rng.integers(groups, size=n)
    shape = rng.integers(4)
    if shape == 1:
        values.sort()
    elif shape == 2:
        values = np.clip(np.sort(values) + rng.integers(-3, 4, n), 0, None)
    elif shape == 3:
        values[rng.random(n) < 0.7] = groups // 2
    return t(values)


def instances(rng, n):
    sizes = rng.integers(0, 3, n)
    count = int(sizes.sum())
    values = [t(rng.integers(1, 9, count)) for _ in range(3)]
    return ns.InstanceData(t(np.concatenate([[0], sizes.cumsum()])), *values)


def cluster(rng, parents, groups):
    """With unsorted members, as in real files."""
    shuffled = rng.permutation(len(parents))
    points = shuffled[np.argsort(parents[shuffled], kind="stable")]
    return ns.Cluster(
        t(np.concatenate([[0], np.bincount(parents, minlength=groups).cumsum()])), t(points)
    )


def nag(
    rng, sizes=(400, 50, 12, 4), start=0, with_instances=False, point_edges=False, childless=False
):
    levels = []
    for i, n in enumerate(sizes):
        level = ns.Data(pos=t(rng.random((n, 3)) * 10).float(), uid=torch.arange(n) + 1000 * i)
        level.y = t(rng.integers(0, 3, (n, 4)) * rng.integers(0, 2, (n, 4)))
        level.rgb = t(rng.integers(0, 256, (n, 3))).byte()
        level.pos_offset = t(rng.random(3))
        if i or point_edges:
            level.edge_index = t(rng.integers(n, size=(2, 3 * n)))
            level.edge_attr = t(rng.random((3 * n, 2))).half()
        if i:
            used = n - 1 if childless and n > 1 else n
            parents = rng.permutation(
                np.concatenate([np.arange(used), rng.integers(used, size=sizes[i - 1] - used)])
            )
            levels[-1].super_index, level.sub = t(parents), cluster(rng, parents, n)
        else:
            level.sub = cluster(rng, rng.permutation(np.arange(2 * n) % n), n)
        if with_instances:
            level.obj = levels[-1].obj.merge(levels[-1].super_index, n) if i else instances(rng, n)
        levels.append(level)
    return ns.NAG(levels, start)


def any_nag(rng, **fixed):
    options = {
        "sizes": [(400, 50, 12, 4), (90, 30), (700, 9, 9, 1), (60, 60, 5)][rng.integers(4)],
        "with_instances": rng.random() < 0.4,
        "point_edges": rng.random() < 0.2,
        "childless": rng.random() < 0.15,
    }
    return nag(rng, **{**options, **fixed})


LOGS = ["log_length", "log_surface", "log_volume", "log_size"]


def described_nag(rng, dtype=torch.float32, **options):
    """With all that geometric steps move and edge features need."""
    scene = any_nag(rng, **{"point_edges": False, "childless": False, **options})
    for level in scene:
        count = level.num_nodes
        level.pos = level.pos.to(dtype)
        level.normal = t(
            rng.normal(size=(count, 3)) * rng.integers(0, 9, (count, 1)).clip(0, 1)
        ).to(dtype)
        for key in LOGS:
            level[key] = t(rng.normal(size=(count, 1))).to(dtype)
        if level.has_edges:
            level.edge_attr = t(rng.normal(size=(level.num_edges, 7))).to(dtype)
            level.edge_attr[0] = 0
    return scene
