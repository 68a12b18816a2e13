"""Damaged files give their points or an error that names them, in a process with little memory."""

import subprocess
import sys

import numpy as np
from inputs import child_environment
from surveys import full_las

import torch_nagsample as ns

READER = """
import resource, signal, sys, warnings
from pathlib import Path
import laspy, lazrs, plyfile, torch, torch_nagsample as ns

warnings.simplefilter("ignore")
torch.set_num_threads(2)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for path in sorted(Path(sys.argv[1]).iterdir()):
    print(path.name, end=" ", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 10)  # Of CPU time. It ends the process.
    try:
        cloud = ns.read_cloud(path)
    except ValueError as error:
        assert path.name in str(error), error
        print("refused")
        continue
    try:
        ns.write_cloud(path, cloud)
        ns.read_cloud(path)
    except ValueError as error:
        assert "cannot write" in str(error), error
    print("read")
"""


def damaged(rng, content):
    """Most of the harm goes to the header and the records, at either end."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        spans = [(94, 255), (0, 375), (0, 2500), (-800, 0), (-30, 0), (0, len(content))]
        low, high = spans[rng.integers(len(spans))]
        place, width = int(rng.integers(low, high)) % len(content), int(rng.choice([1, 2, 4, 8]))
        fills = [bytes(width), b"\xff" * width, rng.bytes(width), bytes([content[place] ^ 1])]
        fill = fills[rng.integers(len(fills))][: len(content) - place]
        content[place : place + len(fill)] = fill
    return content[: rng.integers(len(content))] if rng.random() < 0.1 else content


def test_damaged_files(tmp_path, trials):
    rng, folder = np.random.default_rng(0), tmp_path / "damaged"
    folder.mkdir()
    originals = [tmp_path / "0.ply"]
    ns.write_cloud(originals[0], ns.example_scene(40))
    for point_format, suffix in [(1, "las"), (3, "laz"), (6, "las"), (8, "laz"), (10, "laz")]:
        originals.append(tmp_path / f"{point_format}.{suffix}")
        full_las(rng, point_format, 40).write(originals[-1])
    for i in range(30 * trials):
        for original in originals:
            (folder / f"{i}-{original.name}").write_bytes(damaged(rng, original.read_bytes()))
    environment = child_environment(RAYON_NUM_THREADS="2", RUST_BACKTRACE="0")
    done = subprocess.run(
        [sys.executable, "-c", READER, folder], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, (done.stdout[-80:], done.stderr[-2000:])
    outcomes = done.stdout.split()[1::2]
    assert len(outcomes) == 180 * trials and {*outcomes} == {"read", "refused"}
