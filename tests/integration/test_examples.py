"""The examples, the manual's code and the benchmarks all run."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from inputs import ROOT, child_environment, on_loopback_only

import torch_nagsample as ns
from torch_nagsample import cli
from torch_nagsample.survey import _training

SURVEY, OWN_MODEL = ROOT / "docs/survey.md", ROOT / "docs/own_model.md"
PAGES = [
    path
    for path in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text() and path not in (SURVEY, OWN_MODEL)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_code(page, tmp_path, monkeypatch):
    """The blocks of a page make one program, which states its results with assert."""
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert "assert" in program
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(program)
    runpy.run_path("page.py", run_name="__main__")


def blocks_of(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)


def follow(blocks, source):
    """Runs blocks of shell and of Python. Gives the share of unchanged labels in `source`."""
    names = {}
    for language, block in blocks:
        if language == "python":
            exec(block, names)
        for line in block.splitlines() if language == "sh" else []:
            command, *arguments = shlex.split(line, comments=True)
            assert command == "nagsample" and cli.main(arguments) == 0
    before, after = (
        torch.cat([ns.read_cloud(path, ["y"]).y for path in sorted(Path(folder).glob("*.laz"))])
        for folder in (source, "labelled")
    )
    return float((before == after).float().mean())


def test_the_survey_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_training, "_default_steps", lambda *_: 20)
    commands, towns, *rest = blocks_of(SURVEY)
    assert follow([towns, commands, *rest], "new_survey") > 0.9


def test_the_guide_to_an_own_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow(blocks_of(OWN_MODEL), "survey") > 0.9


@pytest.mark.parametrize("files", ["ign_town/*.laz", "autzen*.laz"])
def test_an_own_model_on_real_files(tmp_path, monkeypatch, real, files):
    monkeypatch.chdir(tmp_path)
    Path("survey").mkdir()
    for path in real.glob(files):
        shutil.copy(path, "survey")
    assert follow(blocks_of(OWN_MODEL)[1:], "survey") > 0.7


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
        float, re.search(r"accuracy ([\d.]+), majority class ([\d.]+)", output).groups()
    )
    assert accuracy > majority + 0.2


@pytest.mark.thorough
def test_pointnet_learns(tmp_path, monkeypatch, capsys):
    ns.write_cloud(tmp_path / "scene.ply", ns.example_scene(20_000))
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "scene.ply"), "--steps=30"])
    runpy.run_path(ROOT / "examples/pointnet2.py")["main"]()
    output = capsys.readouterr().out
    accuracy, majority = map(
        float, re.search(r"accuracy ([\d.]+), majority class ([\d.]+)", output).groups()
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


def test_the_benchmarks_contenders_agree(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "--sizes=4000", "--budget=0", "--threads=1"]
    command += ["--table", tmp_path / "table.md", "--chart", tmp_path / "chart.png"]
    table = subprocess.check_output(command, cwd=ROOT, text=True)
    assert table == (tmp_path / "table.md").read_text() and (tmp_path / "chart.png").exists()

    def names(table):
        return re.findall(r"^\| (\w+) \|", table.partition("## Where")[0], re.MULTILINE)

    assert names(table) == names((ROOT / "docs/benchmark.md").read_text())


@pytest.mark.thorough
def test_a_sweep():
    command = [sys.executable, "-m", "benchmarks", "--sweep", "loader_8_batches", "--budget=0"]
    table = subprocess.check_output([*command, "--sizes", "1e3", "1e4"], cwd=ROOT, text=True)
    assert "| loader_8_batches | scan |" in table and "Tenfold" in table
