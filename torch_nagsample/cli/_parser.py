"""The command's arguments."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ..transforms._presets import PRESETS
from . import _convert, _demo, _info, _sample


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _add_conversion(command: argparse.ArgumentParser, output: str, needs_size: bool) -> None:
    add = command.add_argument
    add("input", type=Path, help="a LAS, LAZ or PLY file, or a folder of them")
    add("output", type=Path, help=f"{output}, or a folder for a folder")
    add("--size", type=positive_number, required=needs_size, help="of a voxel, in the file's units")
    add(
        "--keys", nargs="+", metavar="KEY", help="the attributes to keep besides pos (default: all)"
    )
    add(
        "--classes",
        type=positive_integer,
        help="count labels in histograms of this many bins, with others in the last "
        "(default: keep the commonest label)",
    )
    add(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="work on Ray, by default a local instance",
    )


def _add_chain(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--key",
        help="the dotted path of the list in the YAML file, such as datamodule.train_transform",
    )
    command.add_argument("--seed", type=int, default=0, help="(default: 0)")


def build() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nagsample", description="Voxelise point clouds, and build and sample NAGs."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, run: Callable[[Any], Any], summary: str, writes: bool = True) -> Any:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run)
        if writes:
            command.add_argument("--force", action="store_true", help="replace existing output")
        return command

    demo = add(
        "demo", _demo.run, "voxelise a cloud, build superpoints, sample batches and draw one"
    )
    demo.add_argument(
        "input", type=Path, nargs="?", help="a cloud or NAG file (default: a generated town)"
    )
    demo.add_argument(
        "--picture", type=Path, help="the PNG to write (default: a new nagsample-demo*.png)"
    )

    info = add("info", _info.run, "describe a cloud or NAG, or the build and devices", writes=False)
    info.add_argument("input", type=Path, nargs="?")

    voxelize = add("voxelize", _convert.run, "reduce clouds to one point for each voxel")
    _add_conversion(voxelize, "a LAS, LAZ, PLY or .h5 file", needs_size=True)

    nag = add("build", _convert.run, "make NAGs of clouds, from superpoints or nested grids")
    _add_conversion(nag, "an .h5 file", needs_size=False)
    kinds = nag.add_mutually_exclusive_group()
    kinds.add_argument(
        "--preset",
        choices=list(PRESETS),
        help="make superpoints of a scan in metres, as for S3DIS or for DALES",
    )
    kinds.add_argument(
        "--levels",
        type=positive_number,
        nargs="+",
        metavar="SIZE",
        help="the cells of the levels above the voxels (default: 4, 12 and 36 voxels)",
    )
    nag.add_argument(
        "--layout",
        choices=["v2", "v3"],
        default="v3",
        help="of Superpoint Transformer's (default: v3)",
    )

    nag.set_defaults(refuse=nag.error)

    sample = add("sample", _sample.run, "apply a YAML list of transforms to a cloud or NAG")
    sample.add_argument("input", type=Path)
    sample.add_argument(
        "transforms", type=Path, help="a YAML list, in Superpoint Transformer's form"
    )
    sample.add_argument("output", type=Path, nargs="?", help="where to save the result")
    _add_chain(sample)

    show = add("show", _sample.show, "draw a cloud or NAG from above, and a sample of it")
    show.add_argument("input", type=Path)
    show.add_argument("output", type=Path, help="a PNG file")
    show.add_argument(
        "--by",
        choices=["colour", "color", "label", "segment", "height"],
        help="(default: colour, else label, else height)",
    )
    show.add_argument(
        "--level", type=int, default=1, help="whose segments to colour by (default: 1)"
    )
    show.add_argument(
        "--transforms", type=Path, help="a YAML list; what it keeps is drawn beside the scene"
    )
    _add_chain(show)

    add(
        "build-ext",
        _info.build_binding,
        "build the binding for this torch now, and print its path",
        writes=False,
    )
    return parser
