"""Small LAS files with everything that a survey can have."""

import struct
import uuid
from pathlib import Path

import laspy
import numpy as np
import pyproj
from laspy.vlrs.vlrlist import VLRList

import torch_nagsample as ns

CORNER = np.array([5e5, 6e6, 0])
TILES = "--size", 0.7, "--tile", 10, "--overlap", 2, "--workers", 1
Extra = laspy.ExtraBytesParams
EXTRAS = [
    Extra("echo", "i2", "width in ns", offsets=[5], scales=[0.1], no_data=[-1]),
    Extra("height", "f4", no_data=[-9999]),
    Extra("ring", "u4"),
    Extra("direction", "3f8"),
    Extra("spare", "5u1"),
]


def make_las(xyz, point_format=6, offsets=(0, 0, 0), scale=0.01, extra=(), **fields):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.full(3, scale), np.array(offsets, float)
    header.global_encoding.wkt = point_format >= 6
    header.add_extra_dims(list(extra))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
    las.x, las.y, las.z = np.array(xyz, float).reshape(-1, 3).T
    for name, values in fields.items():
        las[name] = np.array(values)
    return las


def geotiff_keys(**keys):
    ids = {"model": 1024, "geographic": 2048, "projected": 3072, "unit": 3076, "vertical": 4096}
    ids |= {"height_unit": 4099}
    numbers = [1, 1, 0, len(keys)] + [n for key in keys for n in (ids[key], 0, 1, keys[key])]
    return laspy.VLR("LASF_Projection", 34735, "", struct.pack(f"<{len(numbers)}H", *numbers))


def full_las(rng, point_format, count=300, extra=EXTRAS):
    """Random bits in every field, in EPSG:32632, with records before and after the points."""
    xyz = rng.uniform(0, 50, (count, 3)) + [5e5, 6e6, 0]
    las = make_las(xyz, point_format, (5e5, 6e6, 0), extra=extra)
    points = las.points.array
    for name in points.dtype.names[3:]:
        column = points[name]
        bits = np.frombuffer(rng.bytes(column.nbytes), column.dtype).reshape(column.shape)
        column[:] = rng.normal(size=column.shape) if column.dtype.kind == "f" else bits
    las.withheld[:] = 0
    las.header.file_source_id, las.header.uuid = 412, uuid.UUID(int=3**70)
    las.header.system_identifier = "A SCANNER WHOSE NAME FILLS IT UP"
    las.header.global_encoding.synthetic_return_numbers = True
    # laspy itself would drop the punctuation from this table of classes.
    las.vlrs.append(laspy.VLR("LASF_Spec", 0, "classes", b"\2low-veg. (<1m)\0"))
    if point_format >= 6:
        wkt = pyproj.CRS.from_epsg(32632).to_wkt("WKT1_GDAL").encode() + b"\0\0\0"
        las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt))
        las.evlrs = VLRList([laspy.VLR("survey", 7, "calibration", rng.bytes(700))])
    else:
        las.vlrs.append(geotiff_keys(model=1, projected=32632))
    return las


def patch(path, place, form, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(form, content, place, *values)
    path.write_bytes(content)


def absolute(data):
    return (data.pos.double() + data.pos_offset).numpy()


def wkt(crs, dialect="WKT1_GDAL"):
    return laspy.VLR("LASF_Projection", 2112, "", pyproj.CRS(crs).to_wkt(dialect).encode() + b"\0")


def save_las(path, xyz, *records, point_format=6, **options):
    """With its offset at its first point."""
    las = make_las(xyz, point_format, **{"offsets": np.round(xyz[0])} | options)
    las.vlrs.extend(records)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def save_ply(path, properties, *rows):
    lines = ["ply", "format ascii 1.0", f"element vertex {len(rows)}"]
    lines += [*(f"property {own}" for own in properties.split(", ")), "end_header"]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join([*lines, *(" ".join(map(str, row)) for row in rows), ""]))
    return path


def square(side, step=0.3):
    """Level ground near `CORNER`."""
    x, y = np.mgrid[:side, :side].reshape(2, -1) * step + 0.12
    return np.c_[x, y, 0 * x] + CORNER


def contents(folder):
    """Of every file in it, hidden ones too."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def predict(folder, answer, level=1):
    for path in Path(folder).rglob("*.h5"):
        nag = ns.NAG.load(path)
        nag[level].prediction = answer(path, nag[level])
        nag.save(path)


def save_town(path, points=1500, seed=0, shift=0, crs=32632, unit=1, **changes):
    """A house and two trees, with colours, intensities and returns."""
    scene, rng = ns.example_scene(points, seed), np.random.default_rng(seed)
    y, rgb = scene.y.numpy(), scene.rgb.numpy().astype(np.uint16) * 257
    fields = dict(zip(["red", "green", "blue"], rgb.T), return_number=np.ones(points, int))
    fields["classification"] = np.array([2, 11, 6, 6, 5])[y]
    fields["intensity"] = (
        np.array([900, 500, 700, 800, 300])[y] * rng.uniform(0.7, 1.3, points)
    ) // 1
    fields["number_of_returns"] = 1 + (y == 4) * rng.integers(3, size=points)
    for name, value in changes.items():
        fields[name] = np.broadcast_to(value, points)
    xyz = (scene.pos.numpy().astype(float) + CORNER + [shift, 0, 0]) * unit
    save_las(path, xyz, *[wkt(crs)] if crs else [], point_format=7, scale=0.001, **fields)
    return fields["classification"]
