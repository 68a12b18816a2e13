"""label_with_spt.py refuses what it could not finish, before it starts SPT."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import inputs
import pytest
import torch

import torch_nagsample as ns


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.las b.las --codes 2 300", "holds 300"),
        ("a.las b.ply --codes 2", "cannot be a copy"),
        ("a.las none/b.las --codes 2", "no folder none"),
        ("none.las b.las --codes 2", "no file none.las"),
        ("a.ply b.ply --codes 2", "no LAS or LAZ file"),
        ("a.las b.las --codes 2 --points 0", "must be above 0"),
    ],
)
def test_bad_options_are_refused_first(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.ckpt").touch()
    for name in "a.las", "a.ply":
        ns.write_cloud(name, ns.Data(pos=torch.eye(3)))
    for name in "hydra", "omegaconf":  # They come with SPT, and are only imported here.
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(OmegaConf=None))
    scan, labelled, *options = arguments.split()
    monkeypatch.setattr(sys, "argv", ["", "model.ckpt", scan, labelled, "experiment=x", *options])
    with pytest.raises(SystemExit):
        runpy.run_path(str(inputs.ROOT / "examples/label_with_spt.py"))["main"]()
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.las", "a.ply", "model.ckpt"]
