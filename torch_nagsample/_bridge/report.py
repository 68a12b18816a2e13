"""Telling the user what a bridge does for a program."""

import sys
from collections.abc import Iterable, Sequence


def share_of_steps(name: str, count: int, left: Sequence[object], program: str) -> str:
    """A line on the list `name` of `count` steps, of which `program` still runs those in `left`."""
    kinds = dict.fromkeys(type(step).__name__ for step in left)
    kept = f"; {program} keeps {', '.join(kinds)}" if left else ""
    return f"{name}: {count - len(left)} of {count} steps{kept}"


def say(text: str) -> None:
    """Prints a sentence whose subject is this package."""
    print("torch_nagsample", text, file=sys.stderr)


def report(lines: Iterable[str]) -> None:
    say("\n  ".join(["takes over", *lines]))
