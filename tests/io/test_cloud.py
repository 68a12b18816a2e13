import pickle
import subprocess
import sys

import h5py
import laspy
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import child_environment, ints, t

import torch_nagsample as ns

LAS = [
    "ign_lambert93_rgbnir_v14_pf8.laz",
    "autzen_lambert_ft_rgb8_v12_pf3.laz",
    "building_rgb16_v12_pf3.las",
]
PLY = ["lidar_scan_cloudcompare_binary.ply", "ankylosaurus_rgb_normals_ascii.ply"]


def absolute(data):
    return (data.pos.double() + data.pos_offset).numpy()


@pytest.mark.parametrize("name", LAS)
def test_real_las(real, tmp_path, name):
    data, source = ns.read_cloud(real / name), laspy.read(real / name)
    assert data.pos.dtype == torch.float32 and np.abs(absolute(data) - source.xyz).max() < 0.001
    assert np.array_equal(data.y, source.classification)
    assert np.array_equal(data.rgb[:, 0], source.red if "rgb8" in name else source.red >> 8)
    ns.write_cloud(tmp_path / name, data)
    written = laspy.read(tmp_path / name)
    assert all(np.array_equal(written[axis], source[axis]) for axis in "XYZ")
    assert_same(ns.read_cloud(tmp_path / name), data)
    assert bool(data.las_header["crs_records"]) == ("building" not in name)


@pytest.mark.parametrize("suffix", [".ply", ".laz", ".h5"])
@pytest.mark.parametrize("name", LAS[1:] + PLY)
def test_real_clouds_in_other_formats(real, tmp_path, name, suffix):
    data, path = ns.read_cloud(real / name), tmp_path / f"a{suffix}"
    data.save(path) if suffix == ".h5" else ns.write_cloud(path, data)
    back = ns.Data.load(path) if suffix == ".h5" else ns.read_cloud(path)
    assert np.abs(absolute(back) - absolute(data)).max() < (1e-4 if suffix == ".laz" else 1e-9)
    for key in set(data.keys()) - {
        "pos",
        "pos_offset",
        "las_header",
        *["rgb_raw"] * (suffix == ".ply"),
    }:
        assert np.array_equal(back[key], data[key]), key


def ply(tmp_path, properties, *rows, newline="\n"):
    header = [
        "ply",
        "format ascii 1.0",
        f"element vertex {len(rows)}",
        *(f"property {p}" for p in properties.split(",")),
        "end_header",
    ]
    path = tmp_path / "cloud.PLY"
    path.write_bytes(newline.join([*header, *rows, ""]).encode())
    return path


XYZ = "float x,float y,float z"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_cloudcompare_fields(tmp_path, newline):
    path = ply(
        tmp_path,
        f"{XYZ},float scalar_Classification,float scalar_heat,float nx,float ny,float nz",
        "1 2 3 6 0.5 0 0 1",
        "4 5 6 nan 2 1 0 0",
        newline=newline,
    )
    data = ns.read_cloud(path)
    assert_equal(
        [t(absolute(data)), data.y, data.heat, data.normal],
        [[[1, 2, 3], [4, 5, 6]], [6, -1], [0.5, 2], [[0, 0, 1], [1, 0, 0]]],
    )
    assert ns.read_cloud(path, keys=["heat"]).keys() == ["pos", "heat", "pos_offset"]
    with pytest.raises(ValueError, match="no 'rgb', only .*heat"):
        ns.read_cloud(path, keys=["rgb"])


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("uchar", "255 51 0"),
        ("ushort", "255 51 0"),
        ("ushort", "65280 13107 0"),
        ("float", "1 0.2 0"),
    ],
)
def test_colour_scales(tmp_path, kind, row):
    rgb = ns.read_cloud(
        ply(tmp_path, f"{XYZ},{kind} red,{kind} green,{kind} blue", f"0 0 0 {row}")
    ).rgb
    assert (rgb.dtype, rgb.tolist()) == (torch.uint8, [[255, 51, 0]])


def test_16_bit_colours_of_a_ply_file_are_kept_or_named(tmp_path):
    path = ply(tmp_path, f"{XYZ},ushort red,ushort green,ushort blue", "0 0 0 55746 1 300")
    ns.write_cloud(tmp_path / "b.las", cloud := ns.read_cloud(path))
    assert ns.read_cloud(tmp_path / "b.las").rgb_raw.tolist() == [[55746, 1, 300]]
    with pytest.warns(UserWarning, match="low 8 bits"):
        ns.write_cloud(tmp_path / "b.ply", cloud)


def test_float64_where_float32_would_lose_the_scale(tmp_path):
    las = laspy.LasData(laspy.LasHeader())
    las.header.scales = np.full(3, 0.001)
    las.x, las.y, las.z = np.array([0.001, 900_000.002]), np.zeros(2), np.zeros(2)
    las.write(tmp_path / "wide.las")
    assert_equal(
        t(absolute(ns.read_cloud(tmp_path / "wide.las")))[:, 0].round(decimals=6),
        [0.001, 900_000.002],
    )


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_ply_headers_in_any_language(tmp_path, form, encoding):
    names = ["x", "y", "z", "scalar_Высота", "scalar_Ширина", "100%25"]
    header = [f"ply\nformat {form} 1.0\ncomment TextureFile Церковь.png\nelement vertex 1"]
    header += [f"property uchar {name}" for name in names]
    header += ["element face 1\nproperty list uchar uchar vertex_indices\nend_header\n"]
    row = [0, 37, 200, 201, 202, 203], [200, *[0] * 200]
    text = "".join(" ".join(map(str, values)) + "\n" for values in row)
    body = text.encode() if form == "ascii" else b"".join(map(bytes, row))
    (tmp_path / "a.ply").write_bytes("\n".join(header).encode(encoding) + body)
    cloud = ns.read_cloud(tmp_path / "a.ply")
    assert (cloud.pos + cloud.pos_offset).tolist() == [[0, 37, 200]]
    assert [cloud[key].item() for key in cloud.keys()[1:4]] == [201, 202, 203]
    assert "100%25" in cloud and ("Высота" in cloud) == (encoding == "utf-8")


@pytest.mark.parametrize("suffix", [".las", ".LAZ", ".ply"])
def test_writing(tmp_path, suffix):
    path, pos = tmp_path / f"a{suffix}", t([[0, 0, 0], [1, 2, 3.5]])
    data = ns.Data(
        pos=pos,
        pos_offset=t([5e5, 6e6, 0]).double(),
        rgb=t([[0, 0, 0.004], [0, 0, 0]]),
        y=ints([[0, 2], [1, 0]]),
        x=pos[:, :2],
        uid=ints([2**40, 1]),
    )
    data.sub = ns.Cluster(ints([0, 1, 2]), ints([0, 1]))
    with pytest.warns(UserWarning, match=r"no place for \['sub'\]"):
        ns.write_cloud(path, data)
    back = ns.read_cloud(path)
    assert np.allclose(absolute(back), absolute(data), rtol=0, atol=1e-7)
    assert_equal(
        [back.rgb, back.y, back.y_1, back.x_1, back.uid],
        [[[0, 0, 1], [0, 0, 0]], [1, 0], [2, 0], [0, 2], [2**40, 1]],
    )
    ns.write_cloud(path, ns.Data(pos=pos[:0]))
    assert ns.read_cloud(path).pos.shape == (0, 3)


def test_a_label_that_las_cannot_hold(tmp_path):
    with pytest.raises(ValueError, match="'y' holds 300.*0 to 255"):
        ns.write_cloud(tmp_path / "a.las", ns.Data(pos=torch.zeros(1, 3), y=ints([300])))


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply"])
def test_short_and_foreign_files(tmp_path, suffix):
    path = tmp_path / f"bad{suffix}"
    ns.write_cloud(path, ns.example_scene(2000))
    whole = path.read_bytes()
    for content in (b"", b"x,y,z\n1,2,3\n", whole[:60], whole[: len(whole) // 2], whole[:-36]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"cannot read .*bad{suffix}"):
            ns.read_cloud(path)
    with pytest.raises(FileNotFoundError):
        ns.read_cloud(tmp_path / f"missing{suffix}")


CAPPED = """
import resource, sys, h5py, laspy, lazrs, plyfile, torch_nagsample as ns
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
for path in sys.argv[1:]:
    try:
        ns.NAG.load(path) if path.endswith("h5") else ns.read_cloud(path)
    except ValueError as error:
        print(str(error).replace("\\n", " "))
"""


def test_a_small_file_that_claims_a_huge_size(tmp_path):
    paths = [ply(tmp_path, XYZ, "0 0 0"), tmp_path / "huge.h5"]
    paths[0].write_text(paths[0].read_text().replace("vertex 1", f"vertex {10**11}"))
    with h5py.File(paths[1], "w") as file:
        file.create_dataset("level_0/pos", (10**10, 3), "f4", compression="gzip")
    # The counts of points, of records and of extended records, and where the points begin.
    for offset, suffix in [(250, "las"), (250, "laz"), (103, "las"), (246, "las"), (99, "las")]:
        paths.append(tmp_path / f"{offset}.{suffix}")
        ns.write_cloud(paths[-1], ns.example_scene(100))
        content = bytearray(paths[-1].read_bytes())
        content[offset] = 0x7F
        paths[-1].write_bytes(content)
    output = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *paths],
        text=True,
        env=child_environment(RAYON_NUM_THREADS="1"),
        timeout=120,
    )
    assert [line.split()[2] for line in output.splitlines()] == list(map(str, paths))


def test_a_las_cloud_keeps_its_fields_and_crs_through_other_forms(real, tmp_path):
    data = ns.read_cloud(real / LAS[1])
    assert ns.Data.from_tensors(data.to_tensors()).kind("edge_of_flight_line") == "node"
    data.y[0] = 40
    ns.write_cloud(tmp_path / "a.las", ns.collate([data, data]))
    back = ns.read_cloud(tmp_path / "a.las")
    assert (
        back.las_header["crs_records"] == data.las_header["crs_records"]
        and back.las_header["is_wkt"]
    )
    assert_equal((back.scan_angle[:99] * 0.006).round(), data.scan_angle_rank[:99])


def test_labels_and_colours_are_not_mistaken(tmp_path):
    data = ns.Data(pos=torch.zeros(1, 3), y=ints([1]), label=ints([9]), rgb=t([[1.01, 0.2, -0.01]]))
    ns.write_cloud(tmp_path / "a.ply", data)
    back = ns.read_cloud(tmp_path / "a.ply")
    assert_equal([back.y, back.label, back.rgb], [[1], [9], [[255, 51, 0]]])
    data.classification = ints([9])
    with pytest.raises(ValueError, match="rename one"):
        ns.write_cloud(tmp_path / "a.las", data)


@pytest.mark.parametrize("suffix", [".las", ".ply"])
def test_16_bit_fields_can_be_computed_with_and_pickled(tmp_path, suffix):
    intensity = t([5, 40_000, 65_535], dtype=torch.uint16)
    ns.write_cloud(tmp_path / f"a{suffix}", ns.Data(pos=torch.eye(3), intensity=intensity))
    cloud = ns.read_cloud(tmp_path / f"a{suffix}")
    assert_equal(cloud.intensity > cloud.intensity.max() // 2, [False, True, True])
    assert_same(pickle.loads(pickle.dumps(cloud)), cloud)


def test_a_reader_states_the_roles_of_its_fields(tmp_path):
    roles = {
        "int neighbor_index": "category",
        "int neg_edge_index": "category",
        "uchar ring_index": "category",
        "ushort intensity": "measure",
        "float scalar_treeID": "category",
        "float scalar_PointSourceId": "category",
        "float scalar_class_score": "measure",
    }
    rows = [" ".join(["0"] * 3 + [value] * len(roles)) for value in ("1", "1", "10")]
    cloud = ns.read_cloud(ply(tmp_path, ",".join([XYZ, *roles]), *rows))
    keys = [field.split()[1].removeprefix("scalar_") for field in roles]
    assert [cloud.role(key) for key in keys] == list(roles.values())
    batch = ns.collate([cloud, cloud])
    assert [batch[key][-1].item() for key in keys] == [10] * len(roles)
