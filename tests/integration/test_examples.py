"""The examples, the manual's code and the benchmarks all run."""

import re
import runpy
import subprocess
import sys

import pytest
import torch
from inputs import ROOT, child_environment, on_loopback_only

import torch_nagsample as ns

PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_code(page, tmp_path):
    """The blocks of a page make one program, which states its results with assert."""
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert "assert" in program
    (tmp_path / "page.py").write_text(program)
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True, env=child_environment())


def test_the_manual_has_every_public_name_and_schema():
    manual = " ".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [name for name in ns.__all__ + ns.transforms.__all__ if name not in manual] == []
    public = [name for name in ns.__all__ if hasattr(torch.ops.nagsample, name)]
    schemas = [
        str(getattr(torch.ops.nagsample, name).default._schema).removeprefix("nagsample::")
        for name in public
    ]
    assert [schema for schema in schemas if schema not in manual] == []


def test_training_on_two_ranks():
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    command = on_loopback_only([*launch, str(ROOT / "examples/train.py"), "--steps=60"])
    output = subprocess.check_output(
        command, text=True, env=child_environment(GLOO_SOCKET_IFNAME="lo"), timeout=300
    )
    assert len(set(re.findall(r"step 0: batch (\w+)", output))) == 2
    accuracy, majority = map(
        float, re.search(r"accuracy (.*), majority class (.*)", output).groups()
    )
    assert accuracy > majority + 0.2


def test_pointnet_learns(tmp_path):
    ns.write_cloud(tmp_path / "scene.ply", ns.example_scene(20_000))
    command = [sys.executable, ROOT / "examples/pointnet2.py", tmp_path / "scene.ply", "--steps=30"]
    output = subprocess.check_output(command, text=True, env=child_environment(), timeout=300)
    accuracy, majority = map(
        float, re.search(r"accuracy (.*), majority class (.*)", output).groups()
    )
    assert accuracy > majority + 0.1


def test_link_batches_hide_their_targets():
    path = ROOT / "examples/link_prediction.py"
    output = subprocess.check_output(
        [sys.executable, path], text=True, env=child_environment(), timeout=120
    )
    assert output.count("edges to predict") == 5
    example = runpy.run_path(path)
    one_way = torch.randint(30, (2, 100))
    targets, subgraph = example["LinkSampler"](torch.cat([one_way, one_way.flip(0)], 1), 30, [-1])(
        list(range(9))
    )
    seen = {
        frozenset(pair)
        for pair in subgraph.reverse_row_node_ids[torch.stack(subgraph.node_pairs)].T.tolist()
    }
    assert seen and not seen & set(map(frozenset, targets.T.tolist()))


def test_the_benchmarks_contenders_agree():
    command = [sys.executable, "-m", "benchmarks", "--sizes=4000", "--budget=0"]
    assert "| exclude_edges |" in subprocess.check_output(command, cwd=ROOT, text=True)
