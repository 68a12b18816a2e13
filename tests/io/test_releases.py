"""What users stored with each release opens whole, and keeps its meaning."""

import runpy
import zipfile

import pytest
import torch
from checks import assert_equal, assert_same
from inputs import FIXTURES

import torch_nagsample as ns

opened = runpy.run_path(str(FIXTURES / "store_release.py"))["opened"]
RELEASES = ["0_1", "0_2", "0_3", "0_5", "0_6"]
WITH_GUESSED_ROLES = RELEASES[:3]


def unpacked(release, folder):
    with zipfile.ZipFile(FIXTURES / f"release_{release}.zip") as archive:
        archive.extractall(folder)
    return folder


def assert_holds(found, expected, where):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for key, value in expected.items():
            if value is not None or key != "roles":  # 0.1 had no roles.
                assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(expected, list):
        for i, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{where}/{i}")
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, rtol=0, atol=0, msg=lambda m: f"{where}: {m}")
    else:
        assert found == expected, where


@pytest.mark.filterwarnings("ignore:GridSampling3D averages")
@pytest.mark.parametrize("release", RELEASES)
def test_stored_files_give_what_they_gave(release, tmp_path):
    expected = torch.load(unpacked(release, tmp_path) / "expected.pt", weights_only=True)
    assert_holds(opened(tmp_path), expected, release)


@pytest.mark.parametrize("release", WITH_GUESSED_ROLES)
def test_guessed_roles_survive_being_stored_again(release, tmp_path):
    batch = ns.NAG.load(unpacked(release, tmp_path) / "batch.h5")
    batch.save(tmp_path / "again.h5")
    torch.save(batch, tmp_path / "again.pt")
    twin = "category" if release == "0_1" else "reference"
    for again in (
        ns.NAG.load(tmp_path / "again.h5"),
        torch.load(tmp_path / "again.pt", weights_only=True),
    ):
        assert_same(again.to_nag_list(), batch.to_nag_list())
        roles = [again[0].role(key) for key in ("species", "tree_id", "class_hist", "twin_index")]
        assert_equal(roles, ["measure", "category", "count", twin])


@pytest.mark.parametrize("release", ["0_2", "0_3"])
def test_a_pickled_module_keeps_its_guessed_roles(release, tmp_path):
    grid, chain = (
        torch.load(unpacked(release, tmp_path) / f"{name}_module.pt", weights_only=False)
        for name in ("grid", "chain")
    )
    points = {"pos": torch.zeros(3, 3), "species": torch.tensor([1, 1, 7])}
    assert_equal([grid(points)["species"], ns.nn.GridSampling3D(2)(points)["species"]], [[3], [1]])
    cloud = ns.Data(pos=torch.eye(3), twin_index=torch.tensor([2, 0, 1]))
    levels = [level.to_tensors() for level in ns.NAG.from_partitions(cloud, [[0, 0, 1]])]
    # The second crop is the whole cloud again, so its references are shifted.
    assert_equal(chain(levels)[0]["twin_index"], [2, 0, 1, 5, 3, 4])
