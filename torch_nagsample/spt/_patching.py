"""Replacing a member of a module or class, for a while or for good."""

import contextlib
import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

_ABSENT = object()


@contextlib.contextmanager
def replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name, _ABSENT)
    setattr(module, name, value)
    try:
        yield
    finally:
        if before is _ABSENT:
            delattr(module, name)
        else:
            setattr(module, name, before)


def spt_class(module: str, name: str) -> Any:
    """A class of the imported SPT, or None if this version has no such class."""
    try:
        return pkgutil.resolve_name(f"src.{module}:{name}")
    except (ImportError, AttributeError):
        return None


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Makes a method of `owner` call `wrapper`, with the original before its own arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(owner, name, method)


def replace_everywhere(original: Any, replacement: Any) -> None:
    """Replaces a function in SPT's modules and the main script, which import it by name."""
    own_name: str = original.__name__
    for name, module in list(sys.modules.items()):
        is_users = name == "__main__" or name.partition(".")[0] == "src"
        if is_users and getattr(module, "__dict__", {}).get(own_name) is original:
            setattr(module, own_name, replacement)
