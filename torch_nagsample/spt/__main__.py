"""python -m torch_nagsample.spt SCRIPT [ARGUMENT ...]: runs one of SPT's scripts, accelerated."""

import argparse

from .._bridge.launching import launch
from ._launching import set_up


def main() -> None:
    parser = argparse.ArgumentParser("python -m torch_nagsample.spt", description=__doc__)
    parser.add_argument(
        "--partition",
        action=argparse.BooleanOptionalAction,
        help="whether our superpoints replace cut-pursuit's; by default, a checkpoint keeps those "
        "that it was trained on, and a new model gets cut-pursuit's if that is installed",
    )
    parser.add_argument(
        "--stock-model",
        dest="model",
        action="store_false",
        help="leaves the model's layers as they are, in place of our fused operators",
    )
    launch(parser, set_up)


if __name__ == "__main__":
    main()
