"""What the launcher does in each process before SPT's script runs."""

import contextlib
from collections.abc import Iterator

from .._bridge.imports import around_import
from ._importing import importing_spt
from ._lists import accelerate


def set_up(partition: bool | None, model: bool) -> None:
    @contextlib.contextmanager
    def importing_and_accelerating() -> Iterator[None]:
        with importing_spt():
            yield
        accelerate(partition, model)

    around_import("src", importing_and_accelerating)
