"""The command's arguments."""

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

PRESETS = ["indoor", "aerial"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"nagsample {version('torch_nagsample')}")
        parser.exit()


class _Remap(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, *_: Any, **__: Any
    ) -> None:
        remap: dict[int, int] = {}
        for pair in ",".join(values).split(","):
            if not (match := re.fullmatch(r"\s*(-?\d+)[=:](-1|\d+)\s*", pair)):
                parser.error(f"--remap takes pairs such as 2=0 6=1, not {pair!r}")
            if remap.setdefault(int(match[1]), int(match[2])) != int(match[2]):
                parser.error(f"--remap gives the code {match[1]} two classes")
        namespace.remap = remap


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def length(text: str) -> float:
    return float(text) and positive_number(text)


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _add_remap(command: Any, summary: str) -> None:
    command.add_argument("--remap", nargs="+", action=_Remap, metavar="CODE=CLASS", help=summary)


def _add_runner(command: Any, default: str = "1") -> None:
    command.add_argument(
        "--workers", type=positive_integer, help=f"processes at once (default: {default})"
    )
    command.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="work on Ray, by default a local instance",
    )


def _add_conversion(command: Any, output: str, needs_size: bool) -> None:
    add = command.add_argument
    add("source", type=Path, help="a LAS, LAZ or PLY file, or a folder of them")
    add("output", type=Path, help=output)
    unit = "the file's units" + ", or in metres with --preset" * (not needs_size)
    add("--size", type=positive_number, required=needs_size, help=f"of a voxel, in {unit}")
    add(
        "--keys", nargs="+", metavar="KEY", help="the attributes to keep besides pos (default: all)"
    )
    add("--label", metavar="FIELD", help="the field that has the labels (default: classification)")
    _add_remap(command, "the class of each of its codes; any other code becomes -1")
    add(
        "--classes",
        type=positive_integer,
        help="count labels in histograms of this many bins, with others in the last "
        "(default: keep the commonest label)",
    )


def _add_build(command: Any) -> None:
    _add_conversion(command, "an .h5 file, or a folder for a folder or for tiles", False)
    add, kinds = command.add_argument, command.add_mutually_exclusive_group()
    kinds.add_argument(
        "--preset",
        choices=PRESETS,
        help="make superpoints as for S3DIS or for DALES, in metres whatever unit the files state",
    )
    kinds.add_argument(
        "--levels",
        type=positive_number,
        nargs="+",
        metavar="SIZE",
        help="the cells of the levels above the voxels, in the file's units "
        "(default: 4, 12 and 36 times --size)",
    )
    add("--layout", choices=["v2", "v3"], default="v3", help="of Superpoint Transformer's (v3)")
    add(
        "--tile",
        type=positive_number,
        metavar="SIZE",
        help="make a NAG of each square of this side, in the file's units, across all the files",
    )
    add("--overlap", type=length, default=0.0, help="how far a tile reaches beyond its square")
    _add_runner(command, "a core each with --tile, else 1")


def _add_train(command: Any) -> None:
    add = command.add_argument
    add("nags", type=Path, help="a folder of NAGs, or one NAG, from build --preset")
    add("model", type=Path, help="the file to write, such as model.pt")
    add("--val", type=Path, metavar="FOLDER", help="held-out NAGs to score the model on")
    add("--steps", type=positive_integer, help="(default: by the size of the data)")
    add("--seed", type=int, default=0, help="(default: 0)")
    add("--device", default="cpu", help="cpu or cuda (default: cpu)")
    add("--from", dest="start_from", type=Path, metavar="MODEL", help="a model to fine-tune")
    add("--plot", type=Path, metavar="PNG", help="where to draw the losses")


def _add_predict(command: Any) -> None:
    add = command.add_argument
    add("model", type=Path, help="a file that train wrote")
    add("source", type=Path, help="a LAS, LAZ or PLY file, or a folder of them")
    add("destination", type=Path, help="the labelled copy, or a folder for a folder")
    add(
        "--field",
        help="to change or add; any but the labels' own gets the classes' numbers "
        "(default: the one that the model learned from)",
    )
    add("--confidence", action="store_true", help="add a field with each label's probability")
    _add_runner(command, "a core each")


def _add_label(command: Any) -> None:
    add = command.add_argument
    add("source", type=Path, help="the file or folder that the NAGs were built from")
    add("nags", type=Path, help="an .h5 file, or a folder of them")
    add("destination", type=Path, help="the labelled copy, or a folder for a folder")
    add("--key", required=True, help="the attribute with a label, or scores, for each node")
    add("--level", type=int, help="whose nodes have it (default: the lowest that does)")
    add(
        "--field",
        help="to change or add; any but the labels' own gets the values as they are "
        "(default: the one that the labels were read from)",
    )
    kinds = command.add_mutually_exclusive_group()
    _add_remap(kinds, "the remapping to undo (default: the one that the NAGs were built with)")
    kinds.add_argument("--raw", action="store_true", help="write the values, and undo no remapping")
    _add_runner(command)


def _add_chain(command: Any) -> None:
    command.add_argument(
        "--key",
        help="the dotted path of the list in the YAML file, such as datamodule.train_transform",
    )
    command.add_argument("--seed", type=int, default=0, help="(default: 0)")


def _add_show(command: Any) -> None:
    add = command.add_argument
    add("input", type=Path)
    add("output", type=Path, help="a PNG file")
    add(
        "--by",
        choices=["colour", "color", "label", "segment", "height"],
        help="(default: colour, else label, else height)",
    )
    add("--level", type=int, default=1, help="whose segments to colour by (default: 1)")
    add(
        "--window",
        type=float,
        nargs=4,
        metavar=("XMIN", "YMIN", "XMAX", "YMAX"),
        help="draw this part alone, in the file's coordinates",
    )
    add("--transforms", type=Path, help="a YAML list; what it keeps is drawn beside the scene")
    _add_chain(command)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Exits after `--help`, `--version` or a mistake."""
    parser = _Parser(
        prog="nagsample", description="From point clouds to NAGs, to a model, to labelled clouds."
    )
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print the version and exit",
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str, writes: bool = True) -> Any:
        command = commands.add_parser(name, help=summary, description=summary)
        if writes:
            command.add_argument(
                "--force",
                action="store_true",
                help="replace earlier outputs, with whatever was saved in them",
            )
        return command

    demo = add("demo", "build superpoints, sample batches, train briefly and label a town")
    demo.add_argument(
        "input", type=Path, nargs="?", help="a cloud or NAG file (default: a generated town)"
    )
    demo.add_argument(
        "--picture", type=Path, help="the PNG to write (default: a new nagsample-demo*.png)"
    )
    info = add("info", "describe a cloud, a folder of them or a NAG, or else the build", False)
    info.add_argument("input", type=Path, nargs="?")
    voxelize = add("voxelize", "reduce clouds to one point for each voxel")
    _add_conversion(voxelize, "a LAS, LAZ, PLY or .h5 file, or a folder for a folder", True)
    _add_runner(voxelize)
    _add_build(build := add("build", "make NAGs of clouds, from superpoints or nested grids"))
    _add_train(add("train", "train a Superpoint Transformer on labelled NAGs"))
    _add_predict(add("predict", "copy clouds, with the labels that a trained model gives them"))
    _add_label(add("label", "copy clouds, with the labels that your own model saved in their NAGs"))
    sample = add("sample", "apply a YAML list of transforms to a cloud or NAG")
    sample.add_argument("input", type=Path)
    sample.add_argument(
        "transforms", type=Path, help="a YAML list, in Superpoint Transformer's form"
    )
    sample.add_argument("output", type=Path, nargs="?", help="where to save the result")
    _add_chain(sample)
    _add_show(add("show", "draw a cloud or NAG from above, and a sample of it"))
    add("build-ext", "build the binding for this torch now, and print its path", False)

    options = parser.parse_args(arguments)
    if options.command == "build":
        if options.size is None and options.preset is None:
            build.error("the following arguments are required: --size or --preset")
        if options.overlap and not options.tile:
            build.error("--overlap needs --tile")
    return options
