"""python -m torch_nagsample.spt SCRIPT [ARGUMENT ...]: runs one of SPT's scripts, accelerated."""

import argparse
from pathlib import Path

from ._launching import launch


def main() -> None:
    parser = argparse.ArgumentParser("python -m torch_nagsample.spt", description=__doc__)
    parser.add_argument("--partition", action="store_true", help="replace cut-pursuit too")
    parser.add_argument("script", type=Path, help="such as src/train.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    options = parser.parse_args()
    if not options.script.is_file():
        parser.error(f"there is no script {options.script}")
    launch(options.script, options.arguments, options.partition)


if __name__ == "__main__":
    main()
