"""Telling the user what a bridge does for a program."""

import sys
from collections.abc import Iterable, Sequence


def share_of_steps(name: str, count: int, left: Sequence[object], program: str) -> str:
    """A line on the list `name` of `count` steps, of which `program` still runs those in `left`."""
    kinds = dict.fromkeys(type(step).__name__ for step in left)
    kept = f"; {program} keeps {', '.join(kinds)}" if left else ""
    return f"{name}: {count - len(left)} of {count} steps{kept}"


def report(lines: Iterable[str]) -> None:
    print("torch_nagsample takes over", *lines, sep="\n  ", file=sys.stderr)
