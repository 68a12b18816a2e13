"""Nothing in a LAS file is invented or lost."""

import io
import struct
import subprocess
import sys

import h5py
import laspy
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import child_environment, t
from laspy.vlrs.vlrlist import VLRList
from surveys import EXTRAS, Extra, absolute, full_las, geotiff_keys, make_las, patch

import torch_nagsample as ns
from torch_nagsample import transforms as T

APART = [[3 * i, 0, 0] for i in range(4)]


@pytest.fixture
def a(tmp_path):
    return tmp_path / "a.las"


@pytest.fixture
def b(tmp_path):
    return tmp_path / "b.las"


def cloud_of(las, path, **options):
    las.write(path)
    return ns.read_cloud(path, **options)


def written(cloud, path):
    ns.write_cloud(path, cloud)
    return laspy.read(path)


@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("point_format", range(11))
def test_a_round_trip_gives_the_same_bytes(a, b, point_format, count):
    las = full_las(np.random.default_rng(point_format), point_format, count)
    cloud_of(las, a).save(a.with_suffix(".h5"))
    ns.write_cloud(b, ns.Data.load(a.with_suffix(".h5")))
    assert a.read_bytes() == b.read_bytes()
    if point_format in (9, 10):
        las.scanner_channel[:] = 1
        las.write(a)
    ns.write_cloud(b.with_suffix(".laz"), ns.read_cloud(a))
    ns.write_cloud(b, ns.read_cloud(b.with_suffix(".laz")))
    assert a.read_bytes() == b.read_bytes()


@pytest.mark.parametrize("point_format", [9, 10])
def test_waveforms_that_lazrs_would_garble_are_refused(rng, a, point_format):
    cloud = cloud_of(full_las(rng, point_format), a)
    with pytest.raises(ValueError, match="waveform fields; write a .las"):
        ns.write_cloud(a.with_suffix(".laz"), cloud)
    with pytest.raises(ValueError, match="waveform fields; write a .las"):
        ns.write_labels(a, a.with_suffix(".laz"), cloud.y)
    assert list(a.parent.iterdir()) == [a]


def test_texts_that_are_long_or_not_ascii_and_a_missing_date(a, b):
    las = make_las(APART, 3, extra=[Extra("h", "u1", "#" * 31)])
    las.vlrs.append(laspy.VLR("#" * 15, 1, "#" * 31, b"x"))
    las.write(a)
    content = a.read_bytes().replace(b"#" * 31 + b"\0", "é".encode("latin-1") * 32)
    a.write_bytes(content.replace(b"#" * 15 + b"\0", b"#" * 16))
    patch(a, 90, "<HH", 0, 0)
    ns.write_cloud(b, ns.read_cloud(a))
    assert a.read_bytes() == b.read_bytes()


@pytest.mark.parametrize(("version", "written_as"), [((1, 0), "1.0"), ((2, 0), "1.2")])
def test_odd_versions(a, b, version, written_as):
    make_las(APART, 1).write(a)
    patch(a, 24, "BB", *version)
    assert str(written(ns.read_cloud(a), b).header.version) == written_as


def test_waveforms_after_the_points_of_version_1_3(a, b):
    las, record = make_las(APART, 4), io.BytesIO()
    las.header.global_encoding.waveform_data_packets_internal = True
    las.write(a)
    VLRList([laspy.VLR("LASF_Spec", 65535, "", b"waves")]).write_to(record, as_extended=True)
    patch(a, 227, "<Q", a.stat().st_size)
    a.write_bytes(a.read_bytes() + record.getvalue())
    start = written(ns.read_cloud(a).select([1]), b).header.start_of_waveform_data_packet_record
    assert b.read_bytes()[start:] == record.getvalue()


@pytest.mark.parametrize("name", ["pt_src_id", "Classification", "Red", "x", "edge_gap", "label"])
def test_extra_fields_with_awkward_names(a, b, name):
    las = make_las(APART, 7, extra=[Extra("#" * len(name), "u2")], point_source_id=[7] * 4)
    las.points.array["#" * len(name)] = [1, 2, 3, 400]
    las.write(a)
    a.write_bytes(a.read_bytes().replace(b"#" * len(name) + b"\0" * 9, name.encode() + b"\0" * 9))
    cloud = ns.read_cloud(a)
    assert [1, 2, 3, 400] in [v.tolist() for key, v in cloud.items() if key.strip("_") == name]
    ns.write_cloud(b, cloud)
    assert a.read_bytes() == b.read_bytes()


def test_normals_in_extra_fields_keep_their_descriptors(a, b):
    extra = [Extra(f"Normal{axis}", "i2", scales=[0.001], offsets=[0]) for axis in "XYZ"]
    cloud = cloud_of(make_las(APART, extra=extra, NormalZ=[1.0] * 4), a)
    ns.write_cloud(b, cloud)
    assert cloud.normal[0].tolist() == [0, 0, 1] and a.read_bytes() == b.read_bytes()


def test_changed_fields_fit_and_claim_no_old_bounds(a, b):
    cloud = cloud_of(make_las(APART, extra=EXTRAS[:3], echo=[6.0] * 4), a)
    cloud.echo, cloud.ring = cloud.echo + 0.26, cloud.ring - 1
    out = written(cloud, b)
    assert np.allclose(out.echo, 6.3) and out.ring.tolist() == [-1] * 4
    echo, height, _ = out.vlrs[0].extra_bytes_structs
    assert echo.max is None and height.max is not None


def test_colours(a, b):
    colours = {"red": [1000, 65280, 0, 0], "green": [9] * 4, "blue": [511] * 4, "nir": [300] * 4}
    cloud = cloud_of(make_las(APART, 8, **colours), a)
    cloud.rgb[1] = 2
    out = written(T.Cast()(cloud), b)
    assert out.red.tolist() == [1000, 514, 0, 0] and out.nir.tolist() == [300] * 4
    narrow = T.Cast()(cloud_of(make_las(APART, 8, red=[51] * 4, nir=[102] * 4), a))
    assert_equal([narrow.rgb[0, 0], narrow.nir[0]], [t(0.2), t(0.4)])


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"model": 1, "projected": 32632}, '"EPSG","32632"'),
        ({"model": 1, "projected": 2154, "vertical": 5720}, '"EPSG","5720"'),
        ({"model": 2, "geographic": 4326}, '"EPSG","4326"'),
        ({"model": 1, "geographic": 4269, "projected": 32767}, None),
        ({"model": 1, "projected": 32632, "unit": 9002}, 'UNIT["foot",0.3048'),
        ({"model": 1, "projected": 26910, "vertical": 5103}, None),
        ({"model": 1, "projected": 26910, "vertical": 32767, "height_unit": 9003}, None),
    ],
)
def test_the_crs_in_a_new_point_format(a, b, keys, code):
    las = make_las(APART, 1)
    las.vlrs.append(geotiff_keys(**keys))
    cloud = cloud_of(las, a)
    cloud.rgb = torch.ones(4, 3)
    out = written(cloud, b)
    assert out.point_format.id == 3 and out.vlrs[0].record_id == 34735
    cloud.y += 64
    if code is None:
        with pytest.warns(UserWarning, match="CRS must be WKT"):
            assert written(cloud, b).vlrs[0].record_id == 34735
    else:
        out = written(cloud, b)
        assert out.header.global_encoding.wkt and code in out.vlrs[0].string


def test_every_level_and_a_batch_have_the_crs(a, b):
    clouds = [cloud_of(full_las(np.random.default_rng(i), 6), a) for i in range(2)]
    assert written(ns.collate(clouds), b).header.parse_crs().to_epsg() == 32632
    clouds[0].y = None
    with pytest.warns(UserWarning, match="no place for .*sub"):
        top = written(ns.NAG.from_grid(clouds[0], [9, 20])[2], b)
    assert top.header.parse_crs().to_epsg() == 32632 and not top.evlrs


def test_what_is_dropped_is_named(a, b):
    las = full_las(np.random.default_rng(0), 7)
    las.vlrs.append(laspy.VLR("copc", 1, "", bytes(160)))
    cloud = cloud_of(las, a)
    with pytest.warns(UserWarning, match="COPC index"):
        ns.write_cloud(b, cloud)
    assert b"copc" not in b.read_bytes()
    with pytest.raises(ValueError, match="name it b.laz"):
        ns.write_cloud(b.with_suffix(".copc.laz"), cloud)
    cloud.wavepacket_offset = None
    with pytest.warns(UserWarning, match="the CRS or the low 8 bits"):
        ns.write_cloud(b.with_suffix(".ply"), cloud)
    plain = ns.Data(pos=torch.eye(3), heat=np.arange(3.0), short=torch.ones(2), name="a")
    with pytest.warns(UserWarning, match=r"\['short', 'name'\]"):
        assert written(plain, b).heat.tolist() == [0, 1, 2]


def test_fields_as_other_programs_spell_them(b):
    cloud = ns.Data(pos=torch.eye(3), Intensity=t([0, 0.25, 1]), ReturnNumber=t([1.0, 2, 3]))
    cloud["Gps Time"], cloud.UserData = t([5.0, 6, 7]), t([1, 2, 300])
    with pytest.warns(UserWarning, match="'Intensity' is scaled|'UserData' does not fit"):
        out = written(cloud, b)
    assert out.intensity.tolist() == [0, 16384, 65535] and out.gps_time.tolist() == [5, 6, 7]
    assert list(out.return_number) == list(out.number_of_returns) == [1, 2, 3]
    assert list(out.point_format.extra_dimension_names) == ["UserData", "exact_intensity"]
    assert out.exact_intensity.tolist() == [0, 0.25, 1]


def test_a_point_field_is_not_stored_as_an_edges(a):
    cloud = cloud_of(make_las(APART), a)
    cloud.save(a.with_suffix(".h5"))
    with h5py.File(a.with_suffix(".h5")) as file:
        assert [name for name in file if name.startswith("edge_")] == []
    assert_same(ns.Data.load(a.with_suffix(".h5")), cloud)
    with pytest.warns(UserWarning, match="rgb exceeds 1"):
        ns.Data(rgb=t([[1.02, 0, 0]])).save(a.with_suffix(".h5"))


@pytest.mark.parametrize("field", ["classification", "user_data", "ring"])
def test_labels_are_chosen_remapped_and_put_back(a, b, field):
    las = make_las(APART, extra=EXTRAS[2:3], **{"classification": [9] * 4} | {field: [2, 3, 4, 7]})
    cloud = cloud_of(las, a, label=field.upper(), remap={2: 0, 3: 1, 4: 1})
    assert cloud.y.tolist() == [0, 1, 1, -1]
    for unchanged in (cloud, ns.read_cloud(a, label=field)):
        assert written(unchanged, b).points.array.tobytes() == las.points.array.tobytes()
    cloud.y[0] = 1
    assert list(written(cloud, b)[field]) == [3, 3, 4, 7]
    with pytest.raises(ValueError, match="no field 'kind', only .*ring"):
        ns.read_cloud(a, label="kind")


def test_each_key_alone_is_decompressed_right(tmp_path):
    whole = cloud_of(full_las(np.random.default_rng(0), 8), tmp_path / "a.laz")
    for key in whole._keys_of("node"):
        assert_equal(ns.read_cloud(tmp_path / "a.laz", [key])[key], whole[key])


@pytest.mark.parametrize(
    ("place", "form", "value", "words"),
    [(247, "<Q", 0, "counts no points"), (131, "<d", 0, "scales"), (247, "<Q", 9, "cut short")],
)
def test_a_header_that_cannot_be_true(a, place, form, value, words):
    make_las(APART).write(a)
    patch(a, place, form, value)
    with pytest.raises(ValueError, match=f"a.las.*{words}"):
        ns.read_cloud(a)


def test_extended_records_that_are_not_where_the_header_says(a):
    full_las(np.random.default_rng(0), 6).write(a)
    patch(a, 235, "<Q", 0)
    with pytest.warns(UserWarning, match="0 of its 1 extended records|room for"):
        assert ns.read_cloud(a).num_nodes == 300


def test_two_records_of_extra_fields(real):
    cloud = ns.read_cloud(real / "ign_lambert93_rgbnir_v14_pf8.laz", ["Deviation", "confidence"])
    assert (cloud.Deviation.max(), cloud.confidence.max()) == (4352, 65)


def test_a_voxel_is_one_of_its_pulses(rng, a):
    las = full_las(rng, 9, extra=[])
    las.classification, las.point_source_id = rng.integers(3, size=(2, 300))
    cloud = cloud_of(las, a)
    voxels = T.GridSampling3D(20)(T.SaveNodeIndex("sub")(cloud))
    keys = set(cloud._keys_of("node")) - {"pos", "intensity"}
    for i, members in enumerate(voxels.sub.points.split(voxels.sub.sizes.tolist())):
        is_it = np.all([cloud[k].numpy()[members.numpy()] == voxels[k].numpy()[i] for k in keys], 0)
        assert is_it.any() and voxels.y[i] == cloud.y[members].bincount().argmax()


def test_no_data_and_withheld_points_in_a_voxel(a):
    extra = [*EXTRAS[:2], Extra("kind", "u1", no_data=[0]), Extra("gap", "f8", no_data=[np.nan])]
    fields = {"echo": [6, 8, 4.9, 4.9], "height": [10, -9999, -9999, -9999], "kind": [0, 5, 0, 0]}
    las = make_las([[0, 0, 0]] * 3 + [[9, 0, 0]], extra=extra, gap=[1, np.nan, 3, 4], **fields)
    voxels = T.GridSampling3D(1)(cloud := cloud_of(las, a))
    assert np.allclose(voxels.echo, [7, 4.9]) and voxels.height.tolist() == [10, -9999]
    assert voxels["kind"].tolist() == [5, 0]
    assert voxels.gap.tolist() == [2, 4]
    cloud.withheld[0] = 1
    voxels = T.GridSampling3D(1)(cloud)
    assert voxels.withheld.tolist() == [0, 0, 1] and voxels.gap.tolist() == [3, 4, 1]


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("point_format", "field"),
    [(1, "classification"), (8, "classification"), (6, "user_data"), (3, "ring"), (7, "new")],
)
def test_write_labels_changes_one_field(a, b, suffix, point_format, field):
    las, labels = full_las(np.random.default_rng(0), point_format), torch.arange(300) % 32
    las.write(a)
    ns.write_labels(a, b.with_suffix(suffix), labels, field)
    out = laspy.read(b.with_suffix(suffix))
    assert list(out[field]) == labels.tolist() and out.header.uuid == las.header.uuid
    assert [r.record_data for r in out.evlrs or []] == [r.record_data for r in las.evlrs or []]
    for name in set(las.point_format.dimension_names) - {field}:
        assert np.array_equal(out[name], las[name]), name
    if field == "classification":
        ns.write_labels(b.with_suffix(suffix), b, np.asarray(las.classification))
        assert a.read_bytes() == b.read_bytes()


@pytest.mark.parametrize(
    ("labels", "field", "words"),
    [
        ([1, 2, 3, 32], "classification", "32.*0 to 31"),
        ([1, 2, 3, -1], "ring", "holds -1"),
        ([1, 2, 3, 0.5], "user_data", "holds 0.5"),
        ([1, 2, 3, 4000], "echo", "scale"),
        ([1, 2, 3], "ring", "4 points"),
        ([1, 2, 3, 4], "z", "no axis"),
    ],
)
def test_labels_that_do_not_fit(a, b, labels, field, words):
    make_las(APART, 1, extra=EXTRAS).write(a)
    with pytest.raises(ValueError, match=words):
        ns.write_labels(a, b, labels, field)
    assert list(a.parent.iterdir()) == [a]


@pytest.mark.parametrize("field", ["classification", "forêt"])
def test_write_labels_in_a_mesh(tmp_path, field):
    header = "ply\nformat binary_little_endian 1.0\ncomment Église 100%\nelement vertex 1\n"
    header += "".join(f"property float {n}\n" for n in [*"xyz", "scalar_Classification"])
    faces = "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    face, new = struct.pack("<B3i", 3, 0, 0, 0), f"property int {field}\n" * (field == "forêt")
    (tmp_path / "a.ply").write_bytes(
        (header + faces).encode() + struct.pack("<4f", 1, 2, 3, 4) + face
    )
    ns.write_labels(tmp_path / "a.ply", tmp_path / "b.ply", [6], field)
    row = struct.pack("<4fi", 1, 2, 3, 4, 6) if new else struct.pack("<4f", 1, 2, 3, 6)
    assert (tmp_path / "b.ply").read_bytes() == (header + new + faces).encode() + row + face


IN_A_CHILD = """
import re, sys, laspy, lazrs, plyfile, torch, torch_nagsample as ns

def resident(field):
    return 1024 * int(re.findall(field + r":\\s*(\\d+)", open("/proc/self/status").read())[0])

torch.set_num_threads(2)
ns.read_cloud(sys.argv[1], [])
for path in sys.argv[1:]:
    for keys in ([], ["rgb"]):
        open("/proc/self/clear_refs", "w").write("5")
        before, cloud = resident("VmRSS"), ns.read_cloud(path, keys)
        print((resident("VmHWM") - before) / sum(cloud[key].nbytes for key in ["pos", *keys]))
        del cloud
count = lambda paths: ns.read_cloud(paths[0], []).num_nodes
print(*torch.utils.data.DataLoader(sys.argv[1:2], num_workers=1, collate_fn=count, timeout=60))
"""


def test_reading_takes_little_more_than_its_result_and_works_in_a_forked_worker(tmp_path):
    count, paths = 2_000_000, [tmp_path / "a.laz", tmp_path / "a.ply"]
    cloud = ns.Data(pos=torch.arange(count * 3.0).view(-1, 3) % 64, rgb=torch.ones(count, 3).byte())
    for path in paths:
        ns.write_cloud(path, cloud)
    environment = child_environment(MALLOC_MMAP_THRESHOLD_="131072")
    line = [sys.executable, "-c", IN_A_CHILD, *paths]
    *peaks, counted = subprocess.check_output(line, env=environment, timeout=120).split()
    assert all(0.9 < float(peak) < 1.5 for peak in peaks) and int(counted) == count, peaks


def test_positions_that_need_float64(a):
    xyz = np.random.default_rng(0).uniform(0, 2e6, (40_000, 3)).round(3)
    assert np.abs(absolute(cloud_of(make_las(xyz, scale=0.001), a)) - xyz).max() < 1e-8
