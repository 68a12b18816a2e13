"""What the launcher does in each process before SPT's script runs."""

import contextlib
from collections.abc import Iterator

from .._bridge.imports import around_import
from . import _frnn
from ._lists import accelerate


def set_up(partition: bool) -> None:
    @contextlib.contextmanager
    def importing_spt() -> Iterator[None]:
        _frnn.stand_in()
        yield
        accelerate(partition)

    around_import("src", importing_spt)
