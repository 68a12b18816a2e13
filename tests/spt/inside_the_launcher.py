"""Checks of the real Superpoint Transformer, which test_checkout.py runs in SPT's folder."""

import pickle
import pkgutil
import sys
import tempfile
from pathlib import Path

import hydra
import pytest
import torch
import torch_geometric as pyg
import torchmetrics
from omegaconf import OmegaConf

from torch_nagsample._bridge.digests import digest
from torch_nagsample.spt import _lists, _versions, accelerate
from torch_nagsample.spt._versions import spt_class


def members_of_libraries():
    classes = pyg.data.Batch, pyg.data.Data, pyg.transforms.BaseTransform, torchmetrics.Metric
    return [pyg.nn.pool.voxel_grid, torch.load, *((kind, dict(vars(kind))) for kind in classes)]


def settings(*overrides):
    with hydra.initialize_config_dir(str(Path("configs").resolve()), version_base="1.2"):
        return hydra.compose("train.yaml", ["experiment=semantic/dales", *overrides])


before = members_of_libraries()
sys.path.insert(0, str(Path.cwd()))
src = pkgutil.resolve_name("src")
OmegaConf.register_new_resolver("eval", eval, replace=True)
make_lists = src.transforms.instantiate_datamodule_transforms


def the_libraries_are_as_they_were():
    assert members_of_libraries() == before
    with tempfile.NamedTemporaryFile() as file:
        torch.save(Path(), file.name)
        with pytest.raises(pickle.UnpicklingError):
            torch.load(file.name)


def the_digests_are_those_of_the_release():
    known = _versions._DIGESTS["3.0.0" if _versions.major_version(src) == 3 else "2.1.0"]
    homes = "transforms", "data", "utils", "utils.nn", "nn", "models.components"
    for name, expected in known.items():
        definition = next(filter(None, (spt_class(home, name) for home in homes)))
        assert digest(getattr(definition, "__wrapped__", definition)) == expected, name


def a_list_that_cannot_be_built_is_an_error():
    with pytest.raises(RuntimeError, match=r"list pre_transform.*Nothing is nowhere to be found"):
        make_lists(settings("datamodule.pre_transform.2.transform=Nothing").datamodule)


def our_segments_have_their_own_folder():
    def folder(steps, custom_hash=None):
        dataset = object.__new__(src.datasets.DALES)
        vars(dataset).update(pre_transform=steps, _custom_hash=custom_hash)
        return dataset.pre_transform_hash

    accelerate(partition=True)
    ours = make_lists(settings().datamodule)["pre_transform"]
    stock = pyg.transforms.Compose(ours.transforms)
    assert folder(ours) != folder(stock).partition("_")[0]
    assert folder(ours, "mine") == "mine_torch_nagsample"
    # SPT's own step calls our solver where cut-pursuit is missing.
    assert (folder(stock, "mine") == "mine") == _lists._bridge().solver.has_cut_pursuit


the_libraries_are_as_they_were()
the_digests_are_those_of_the_release()
a_list_that_cannot_be_built_is_an_error()
our_segments_have_their_own_folder()
