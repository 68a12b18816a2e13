"""Units, CRSs and fields, where files are built into superpoints or meet each other."""

import struct
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from surveys import CORNER, Extra, absolute, geotiff_keys, make_las, save_las, save_ply, square, wkt

import torch_nagsample as ns
from torch_nagsample import transforms as T

FOOT, US_FOOT = 0.3048, 1200 / 3937
TILE = "--size", 1, "--tile", 1000, "--workers", 1
HUDDLE = CORNER + [[0.1, 0.1, 0.1], [0.12, 0.1, 0.1], [0.14, 0.1, 0.1]]
pytestmark = pytest.mark.filterwarnings("ignore:.*(no place for|only some files|kinds of GPS)")


def utm(**keys):
    return geotiff_keys(**{"model": 1, "projected": 26910} | keys)


def nested_heights():
    plane, heights = (wkt(code, "WKT1_ESRI").record_data.rstrip(b"\0") for code in (26910, 6360))
    return laspy.VLR("LASF_Projection", 2112, "", plane[:-1] + b"," + heights + b"]")


UNITS = {
    "US feet": ([wkt(2263)], [US_FOOT] * 3),
    "feet, as ESRI has them": ([wkt(2994, "WKT1_ESRI")], [FOOT] * 3),
    "feet, by a key alone": ([utm(projected=32767, unit=9002)], [FOOT] * 3),
    "feet, against the code": ([utm(unit=9003)], [US_FOOT] * 3),
    "heights in feet": ([wkt("EPSG:26910+6360", "WKT2_2019")], [1, 1, US_FOOT]),
    "heights in feet, by keys": ([utm(vertical=5703, height_unit=9002)], [1, 1, FOOT]),
    "heights in feet, beside WKT": ([wkt(26910), utm(height_unit=9002)], [1, 1, FOOT]),
    "heights in feet, inside the projection": ([nested_heights()], [1, 1, US_FOOT]),
    "heights in metres": ([wkt("EPSG:2263+5703")], [US_FOOT, US_FOOT, 1]),
}


@pytest.mark.parametrize("route", ["file", "tile", "library", "batch"])
@pytest.mark.parametrize("name", UNITS)
def test_a_preset_works_in_metres_and_a_file_gets_its_units_back(run, name, route):
    records, metres = UNITS[name]
    xyz = np.r_[square(15), [CORNER + [2, 2, 10]]] + [9, 9, 0]
    source = save_las("in/a.las", xyz / metres, *records)
    if route in ("library", "batch"):
        cloud = ns.read_cloud(source)
        nag = ns.NAG.from_cloud(ns.collate([cloud]) if route == "batch" else cloud, "aerial")
        nag = nag.to_nag_list()[0] if route == "batch" else nag
    else:
        run("build", "in", "out", "--preset", "aerial", *TILE[2:] * (route == "tile"))
        (nag,) = map(ns.NAG.load, Path("out").iterdir())
    voxels = nag.get_super_index(0, low=-1, order="id")
    assert np.abs(absolute(nag[0])[voxels] - xyz).max() < 0.01
    assert float(nag[0].elevation.max()) == pytest.approx(0.5, abs=0.005)
    ns.write_cloud("b.las", nag[0])
    assert np.abs(laspy.read("b.las").xyz[voxels] - laspy.read(source).xyz).max() < 1e-6
    again = ns.NAG.from_cloud(nag[0], "aerial")
    assert float(again[0].elevation.max()) == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (wkt(4326), "in degrees"),
        (wkt("EPSG:4269+6360"), "in degrees"),
        (geotiff_keys(model=2, geographic=32767), "in degrees"),
        (wkt(4978), "geocentric"),
        (laspy.VLR("LASF_Projection", 2112, "", b'PROJCS["cut (US feet)",GEO'), "may be in feet"),
    ],
)
def test_what_is_not_east_north_and_up_is_refused(run, record, words):
    save_las("in/a.las", [[2, 46, 100]], record)
    with pytest.raises(ValueError, match=words):
        ns.NAG.from_cloud(ns.read_cloud("in/a.las"), "aerial")
    for line in (["in/a.las", "a.h5"], ["in", "out"], ["in", "out", "--tile", 9]):
        (printed,) = run("build", *line, "--preset", "aerial", status=1).splitlines()
        assert words in printed and "in/a.las" in printed and not Path(line[1]).exists()
    if words == "in degrees":
        assert words in run("voxelize", "in", "out", "--size", 0.1, status=1)


def test_info_and_show_speak_of_the_files_units(run):
    save_las("a.las", square(3), utm(vertical=5703, height_unit=9003), point_format=1)
    assert "metre for x and y, US survey foot for z" in run("info", "a.las")
    save_las("b.las", square(3), wkt(2263))
    run("build", "b.las", "b.h5", "--preset", "aerial")
    run("show", "b.h5", "b.png", "--window", 5e5, 6e6, 5e5 + 9, 6e6 + 9)


@pytest.mark.parametrize("dialect", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize("code", [2193, 2180, 3035, 31467, 2263])
def test_one_crs_is_one(run, code, dialect):
    save_las("in/a.las", HUDDLE, utm(projected=code), point_format=1)
    save_las("in/b.las", HUDDLE + 9, wkt(code, dialect))
    assert "CRS" not in run("build", "in", "out", *TILE)
    assert ns.survey.summarize("in/b.las").systems.popitem()[0][0].startswith(f"EPSG:{code} ")


@pytest.mark.parametrize("keys", [{}, {"vertical": 5703}, {"vertical": 5103}])
def test_keys_that_become_wkt_keep_their_meaning(keys):
    record = utm(projected=2180, **keys, height_unit=9003)
    cloud = ns.read_cloud(save_las("a.las", HUDDLE, record, point_format=1))
    cloud.y += 64
    ns.write_cloud("b.las", cloud)
    ((name, *units),) = ns.survey.summarize("b.las").systems
    assert laspy.read("b.las").header.global_encoding.wkt
    assert name.startswith("EPSG:2180") and units == ["metre", "US survey foot"]
    assert ("North American" in name) == bool(keys)


@pytest.fixture(params=["tile", "batch", "written batch"])
def met(request, run):
    """The voxels of in/a.las and in/b.las together."""

    def met():
        if request.param == "tile":
            ns.survey.build("in", "out", size=1, tile=1000, workers=1)
            return ns.NAG.load(next(Path("out").iterdir()))[0]
        both = ns.collate([ns.read_cloud(f"in/{name}.las") for name in "ab"])
        if request.param == "written batch":
            ns.write_cloud("both.las", both)
            both = ns.read_cloud("both.las")
        return T.GridSampling3D(1, absolute=True)(both)

    met.route = request.param
    return met


def two_files(first, second, **shared):
    """Each of one voxel. An option `records` has a file's records."""
    for name, east, options in [("a", 0, first), ("b", 9, second)]:
        options = shared | options
        xyz = (HUDDLE + [east, 0, 100]) / [1, 1, options.pop("height_unit", 1)]
        save_las(f"in/{name}.las", xyz, *options.pop("records", []), **options)


def test_heights_in_feet_and_in_metres(met):
    feet = {"records": [wkt("EPSG:26910+6360")], "height_unit": US_FOOT}
    two_files(feet, {"records": [wkt("EPSG:26910+5703", "WKT1_ESRI")]})
    both = met()
    offsets = both.pos_offset if both.batch is None else both.pos_offset.expand(2, 3)
    heights = both.pos[:, 2] + offsets[..., 2]
    assert float(heights[0]) == pytest.approx(float(heights[1]), abs=0.02)


@pytest.mark.parametrize(
    "other", [wkt("EPSG:26910+5702"), *(utm(vertical=code) for code in (5102, 5030, 4979))]
)
def test_two_height_datums_are_refused(met, other):
    two_files({"records": [wkt("EPSG:26910+5703")]}, {"records": [other]})
    with pytest.raises(ValueError, match="Datum 1988, but .* (1929|ellipsoid)"):
        met()


def test_other_places_may_share_a_batch_but_no_file(met):
    two_files({"records": [wkt("EPSG:2154+5720")]}, {"records": [wkt("EPSG:2263+6360")]})
    if met.route == "batch":
        assert met().num_nodes == 2
    else:
        with pytest.raises(ValueError, match="Lambert-93.*Long Island"):
            met()


def test_bands_of_8_and_of_16_bits(met):
    bands = ("red", "green", "blue", "nir")
    two_files(*({band: [51 * step] * 3 for band in bands} for step in (1, 257)), point_format=8)
    both = T.Cast()(met())
    assert both.nir.tolist() == both.rgb[:, 0].tolist() == pytest.approx([0.2, 0.2])


def test_two_kinds_of_gps_time(met):
    two_files({"gps_time": [3e5] * 3}, {"gps_time": [3e8] * 3})
    content = bytearray(Path("in/b.las").read_bytes())
    struct.pack_into("<H", content, 6, 17)
    Path("in/b.las").write_bytes(content)
    if met.route == "written batch":
        with pytest.raises(ValueError, match="one kind of GPS time"):
            met()
        return
    both = met()
    assert "gps_time" not in both and both.gps_week_time.nan_to_num().tolist() == [3e5, 0]
    assert both.gps_standard_time.nan_to_num().tolist() == [0, 3e8]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (
            ("f4", {"no_data": [-9999]}, [10, 20, -9999]),
            ("f4", {"no_data": [-1]}, [-1, 6, 8]),
            [15, 7],
        ),
        (("f4", {"no_data": [-1]}, [-1, -1, 4]), ("f8", {}, [-1, -1, -4]), [4, -2]),
        (("u1", {"no_data": [255]}, [255, 255, 7]), ("i4", {}, [255, 255, -1]), [7, 255]),
        (
            ("i2", {"scales": [0.5], "offsets": [0]}, [1.5] * 3),
            ("i2", {"scales": [0.125], "offsets": [1]}, [1.125] * 3),
            [1.5, 1.125],
        ),
    ],
    ids=["no-data", "a value that is another's no-data", "integers", "scales"],
)
def test_a_fields_type_scale_and_no_data(met, first, second, expected):
    two_files(
        *({"extra": [Extra("h", t, **how)], "h": values} for t, how, values in (first, second))
    )
    assert met().h.tolist() == expected


def test_every_tile_has_every_field_and_can_be_written(run):
    extra = {"extra": [Extra("h", "u1")], "h": [3] * 3}
    save_las("in/a.las", HUDDLE, point_format=3, red=[900] * 3, intensity=[5] * 3, **extra)
    save_ply("in/b.ply", "double x, double y, double z", HUDDLE[0], HUDDLE[0] + 2000)
    run("build", "in", "out", *TILE)
    both, alone = (ns.NAG.load(path) for path in sorted(Path("out").iterdir()))
    voxels = ns.collate([both, alone])[0]
    assert voxels.h.tolist() == [3, -1] and voxels.rgb[:, 0].tolist() == [3, 0]
    ns.write_cloud("alone.las", alone[0])
    back = ns.read_cloud("alone.las")
    assert back.intensity.tolist() == [0] and back.las_header["no_data"]["h"] == [-1]


@pytest.mark.parametrize("options", [["--size", 0.1], ["--preset", "aerial"]])
@pytest.mark.parametrize("far", [[0, 0, 0], [9e6, 9e6, 0]])
def test_one_far_point_moves_no_other(run, far, options):
    xyz = np.r_[square(10), [far]]
    run("build", save_las("a.las", xyz, offsets=[0, 0, 0]), "a.h5", *options)
    nag = ns.NAG.load("a.h5")
    voxels = nag.get_super_index(0, low=-1, order="id")
    assert np.abs(absolute(nag[0])[voxels] - xyz).max() < 1e-3
    assert (
        np.abs(nag[0].pos.float() + nag[0].pos_offset - absolute(nag[0]))[voxels[:-1]].max() < 1e-3
    )


def test_float32_map_coordinates_are_named_as_too_coarse(run):
    ns.write_cloud("a.ply", ns.Data(pos=torch.tensor(square(9)).float()))
    assert "float32, in steps of 0.5" in run("voxelize", "a.ply", "b.ply", "--size", 0.1)


def test_tiles_share_one_ground_even_on_a_roof(run):
    """The roof is 60 m wide, and the hill below it spans two blocks of the terrain."""
    xy = square(120, 1.0)[:, :2] - CORNER[:2] - 60
    ground, is_roof = 0.1 * xy[:, 0], (np.abs(xy) < 30).all(1)
    save_las("a.las", np.c_[xy, np.where(is_roof, 12, ground)] / FOOT, wkt(2994))
    run("build", "a.las", "out", "--preset", "aerial", "--tile", 90, "--overlap", 6, "--workers", 1)
    heights = np.full((2, len(xy)), [[np.inf], [-np.inf]])
    for path in Path("out").iterdir():
        nag = ns.NAG.load(path)
        ids, own = nag.unpool(20 * nag[0].elevation[:, 0], 0, -1)
        heights[:, ids] = (
            np.minimum(heights[0, ids], own.numpy()),
            np.maximum(heights[1, ids], own.numpy()),
        )
    assert np.abs(heights[0] - heights[1]).max() < 1e-4
    assert np.abs(heights[0] - np.where(is_roof, 12 - ground, 0)).max() < 0.3


def test_two_zones_in_a_unit_of_their_own_are_two_crss(run):
    two_files({"records": [utm(unit=9003)]}, {"records": [utm(projected=26911, unit=9003)]})
    assert "tiles need one CRS" in run("build", "in", "out", *TILE, status=1)


def test_a_file_without_times_splits_no_others(run):
    las = make_las(HUDDLE, 6, CORNER, gps_time=[3e8] * 3)
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    save_las("in/b.las", HUDDLE + 9, point_format=2)
    las.write("in/a.las")
    save_ply("in/c.ply", "double x, double y, double z", HUDDLE[0] + 2000)
    run("build", "in", "out", *TILE)
    tiles = [ns.NAG.load(path)[0] for path in sorted(Path("out").iterdir())]
    assert ns.collate(tiles).gps_time.nan_to_num().tolist() == [3e8, 0, 0]
    ns.write_cloud("tile.las", tiles[0])
    assert laspy.read("tile.las").header.global_encoding.gps_time_type == 1


def test_8_bit_infrared_beside_16_bit_colours(met):
    two_files({"nir": [51] * 3}, {"nir": [51 * 257] * 3}, point_format=8, red=[9000] * 3)
    assert T.Cast()(met()).nir.tolist() == pytest.approx([0.2, 0.2])


def test_the_largest_uint64_as_no_data_in_one_file(met):
    void = np.array([2**64 - 1], "u8")
    values = ({"h": np.array(own, "u8")} for own in ([void[0], void[0], 7], [4, 4, 4]))
    two_files(*values, extra=[Extra("h", "u8", no_data=void)])
    assert met().h.tolist() == [7, 4]
