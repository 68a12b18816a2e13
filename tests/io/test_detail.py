"""Coordinates keep their detail, and files are read as their writers really save them."""

import io
import struct
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from laspy.vlrs.vlrlist import VLRList
from surveys import absolute, make_las, patch, save_las, save_ply

import torch_nagsample as ns

XYZ = "float x, float y, float z"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rewritten(cloud):
    ns.write_cloud("b.las", cloud)
    return laspy.read("b.las")


@pytest.mark.parametrize("factors", [[500] * 3, [10] * 3, [1, 1, 1e6]])
def test_a_cloud_that_has_shrunk_gets_a_finer_scale(factors):
    cloud = ns.read_cloud(save_las("a.las", np.random.default_rng(0).uniform(0, 50, (999, 3))))
    cloud.pos = cloud.pos / torch.tensor(factors)
    assert (np.abs(rewritten(cloud).xyz - absolute(cloud)) * factors).max() < 0.0051


def test_a_crop_and_voxels_keep_their_scale():
    cloud = ns.read_cloud(save_las("a.las", np.random.default_rng(0).uniform(0, 50, (999, 3))))
    for part in (cloud.select(cloud.pos[:, 0] < 5), ns.transforms.GridSampling3D(9)(cloud)):
        assert rewritten(part).header.scales.tolist() == [0.01] * 3


def test_each_axis_has_its_own_scale():
    xyz = np.random.default_rng(0).uniform(0, [1e-3, 1e-3, 8000], (99, 3)) + [2, 46, 0]
    errors = np.abs(rewritten(ns.Data(pos=torch.tensor(xyz))).xyz - xyz).max(0)
    assert (errors < [1e-9, 1e-9, 1e-5]).all()


def test_a_far_point_that_would_cost_the_others_their_detail():
    pos = torch.cat([torch.rand(99, 3).double(), torch.full([1, 3], 1e10).double()])
    with pytest.raises(ValueError, match="a few are 1e\\+10 away"):
        ns.write_cloud("a.las", ns.Data(pos=pos))


def test_an_ascii_ply_file_keeps_all_its_digits():
    rows = [
        [484013.515, 6632010.311, 100.007, 300000000.125, 0.1, 2],
        [484014, 6632011, 99, 1, 2, 2],
    ]
    save_ply("a.ply", f"{XYZ}, float gps_time, float heat, uchar classification", *rows)
    cloud = ns.read_cloud("a.ply")
    assert np.abs(absolute(cloud) - np.array(rows)[:, :3]).max() < 2.5e-4
    assert cloud.gps_time.tolist() == [300000000.125, 1]
    assert cloud.pos.dtype == cloud.heat.dtype == torch.float32
    ns.write_labels("a.ply", "b.ply", [2, 2])
    assert Path("b.ply").read_text() == Path("a.ply").read_text()


@pytest.mark.parametrize("form", ["%.6f", "%.9g", "%.18g"])
def test_the_digits_of_float32_stay_float32(form):
    pos = np.random.default_rng(0).uniform(-200, 200, (99, 3)).astype(np.float32)
    save_ply("a.ply", XYZ, *([form % x for x in row] for row in pos))
    assert ns.read_cloud("a.ply").pos.dtype == torch.float32


@pytest.mark.parametrize("end", [b" \n", b"\t \r\n", b"\r"])
def test_spaces_and_line_ends_in_a_ply_header(end):
    lines = ["ply", "format binary_little_endian 1.0", "element vertex 1"]
    lines += [*(f"property uchar {axis}" for axis in "xyz"), "end_header"]
    Path("a.ply").write_bytes(end.join([*map(str.encode, lines), bytes([10, 32, 3])]))
    assert absolute(ns.read_cloud("a.ply")).tolist() == [[10, 32, 3]]


@pytest.mark.parametrize(
    ("field", "packed"),
    [
        ("uint rgb", 0xFF3300),
        ("uint rgba", 0x80FF3300),
        ("int RGBA", -0xCD00),
        ("float rgb", 0xFF3300),
        ("float rgb", float(np.uint32(0xFF3300).view("f4"))),
    ],
)
def test_a_colour_in_one_integer(field, packed):
    cloud = ns.read_cloud(save_ply("a.ply", f"{XYZ}, {field}", [0, 0, 0, packed]))
    assert cloud.rgb.tolist() == [[255, 51, 0]] and cloud.rgb.dtype == torch.uint8
    ns.write_labels("a.ply", "b.ply", [6])
    assert Path("b.ply").read_text().endswith(f"\n0 0 0 {packed} 6\n")


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("point_format", [4, 9])
def test_the_waveform_pointer_counts_whatever_the_record_is_called(point_format, is_listed):
    las, record = make_las([[0, 0, 0], [1, 0, 0]], point_format), io.BytesIO()
    las.header.global_encoding.waveform_data_packets_internal = point_format == 4
    las.write("a.las")
    VLRList([laspy.VLR("LAS_Spec", 7, "", b"waves")]).write_to(record, as_extended=True)
    path, end = Path("a.las"), Path("a.las").stat().st_size
    patch(path, 227, "<Q", end)
    if is_listed and point_format == 9:
        patch(path, 235, "<QI", end, 1)
    path.write_bytes(path.read_bytes() + record.getvalue())
    ns.write_labels(path, "b.las", [2, 2], "new")
    ns.write_cloud("c.las", ns.read_cloud(path).select([1]))
    for content in (Path("b.las").read_bytes(), Path("c.las").read_bytes()):
        assert content[struct.unpack_from("<Q", content, 227)[0] :] == record.getvalue()
