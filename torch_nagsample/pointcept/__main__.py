"""Runs one of Pointcept's scripts, such as tools/train.py, accelerated."""

import argparse

from .._bridge.launching import launch
from ._accelerating import accelerate


def main() -> None:
    parser = argparse.ArgumentParser("python -m torch_nagsample.pointcept", description=__doc__)
    launch(parser, accelerate)


if __name__ == "__main__":
    main()
