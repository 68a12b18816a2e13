"""Advising the user to build tiles when a cloud is too large for memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ADVICE = "cut it into tiles with build --tile, or into smaller ones"


def _limit() -> int:
    """The machine's memory, or its container's."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_room(points: int, least_bytes_each: int) -> None:
    """Refuses a cloud that cannot fit in memory, before the system kills the process in silence."""
    if (needed := points * least_bytes_each) > (limit := _limit()):
        raise MemoryError(
            f"{points:,} points need over {needed / 1e9:.3g} GB, of {limit / 1e9:.3g} GB"
        )


@contextmanager
def advising_tiles() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        # PyTorch has no type of error for it.
        if not isinstance(error, MemoryError) and "allocate memory" not in str(error):
            raise
        cause = f" ({error})" if type(error) is MemoryError and str(error) else ""
        raise MemoryError(f"the cloud does not fit in memory{cause}; {ADVICE}") from None
