"""PDAL finds the same points, fields and CRS in what we write. `make test-peers` installs it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import plyfile
import pytest
import torch
from surveys import EXTRAS, absolute, full_las

import torch_nagsample as ns

PDAL = os.environ.get("PDAL")
pytestmark = pytest.mark.skipif(not PDAL, reason="PDAL does not name that program")
IGN = "ign_lambert93_rgbnir_v14_pf8.laz"


def pdal(*arguments):
    data = {"PROJ_DATA": str(Path(PDAL).parents[1] / "share/proj"), "PROJ_NETWORK": "OFF"}
    return subprocess.check_output([PDAL, *map(str, arguments)], env=os.environ | data)


def seen(path, scratch):
    """Each field's values, and the header and records."""
    options = ["--writers.ply.storage_mode=little endian", "--readers.las.use_eb_vlr=true"]
    pdal("translate", path, scratch / "seen.ply", *options)
    points = plyfile.PlyData.read(scratch / "seen.ply", mmap="r")["vertex"].data.copy()
    metadata = json.loads(pdal("info", "--metadata", path))["metadata"]
    return {name: points[name] for name in points.dtype.names}, metadata


def differences(ours, theirs):
    assert ours[0].keys() == theirs[0].keys() and ours[1]["srs"] == theirs[1]["srs"]
    ids = "count", "filesource_id", "project_id", "system_id", "global_encoding", "dataformat_id"
    assert [ours[1][key] for key in ids] == [theirs[1][key] for key in ids]
    return [name for name in ours[0] if not np.array_equal(ours[0][name], theirs[0][name])]


@pytest.mark.parametrize("name", [IGN, "autzen_lambert_ft_rgb8_v12_pf3.laz"])
def test_real_files(real, tmp_path, name):
    ns.write_cloud(tmp_path / name, ns.read_cloud(real / name))
    assert differences(seen(tmp_path / name, tmp_path), seen(real / name, tmp_path)) == []


@pytest.mark.parametrize("point_format", [1, 3, 6, 8])
def test_changed_clouds(tmp_path, point_format):
    full_las(np.random.default_rng(0), point_format, extra=EXTRAS[:2]).write(tmp_path / "a.las")
    cloud = ns.read_cloud(tmp_path / "a.las")
    cloud.y, cloud.heat = torch.full([300], 64), torch.rand(300)
    ns.write_cloud(tmp_path / "b.laz", cloud)
    fields, metadata = seen(tmp_path / "b.laz", tmp_path)
    assert np.allclose(np.stack([fields[a] for a in "xyz"], 1), absolute(cloud), 0, 1e-4)
    for name, key in {"classification": "y", "gpstime": "gps_time", "heat": "heat"}.items():
        assert np.array_equal(fields[name], cloud[key]), name
    assert np.allclose(fields["echo"], cloud.echo) and "32632" in metadata["spatialreference"]


def test_a_copc_file_is_read_and_copied(tmp_path):
    ns.write_cloud(tmp_path / "a.las", town := ns.example_scene(120_000))
    pdal("translate", tmp_path / "a.las", tmp_path / "a.copc.laz")
    assert ns.read_cloud(tmp_path / "a.copc.laz").y.bincount().equal(town.y.bincount())
    with pytest.warns(UserWarning, match="COPC"):
        ns.write_labels(tmp_path / "a.copc.laz", tmp_path / "b.laz", torch.ones(120_000))
    assert not seen(tmp_path / "b.laz", tmp_path)[1]["copc"]


def test_predict_changes_the_classification_alone(real, tmp_path):
    nag, model = tmp_path / "scan.h5", tmp_path / "model.pt"
    ns.survey.build(real / IGN, nag, preset="aerial", remap={2: 0, 5: 1, 4: 1, 3: 1, 6: 2})
    ns.survey.train(nag, model, steps=60)
    ns.survey.predict(model, real / IGN, tmp_path / "out.laz")
    ours, theirs = seen(tmp_path / "out.laz", tmp_path), seen(real / IGN, tmp_path)
    assert differences(ours, theirs) == ["classification"]
    assert (ours[0]["classification"] == theirs[0]["classification"]).mean() > 0.95
