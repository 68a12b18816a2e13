"""Saying where an error arose."""

from collections.abc import Iterator
from contextlib import contextmanager

BAD_INPUT = (IndexError, TypeError, ValueError)
# What a command reports in one line. PyTorch raises RuntimeError when memory runs out.
USER_ERRORS = (*BAD_INPUT, ImportError, MemoryError, OSError, OverflowError, RuntimeError)


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__


def named(place: str, error: Exception) -> Exception:
    kind = next(kind for kind in BAD_INPUT if isinstance(error, kind))
    return kind(str(error) if str(error).startswith(f"{place}: ") else f"{place}: {error}")


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts `place` before the message of an error about bad input, and keeps its type."""
    try:
        yield
    except BAD_INPUT as error:
        raise named(place, error) from None
