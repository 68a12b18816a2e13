"""Replacing a member of a module or class, for a while or for good."""

import contextlib
import functools
import inspect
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


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Makes a method of `owner` call `wrapper`, with the original before its own arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(method) if is_static else method)


def replace_everywhere(package: str, original: Any, replacement: Any) -> None:
    """Replaces a function in a package's modules and the main script, which import it by name."""
    own_name: str = original.__name__
    for name, module in list(sys.modules.items()):
        is_users = name.partition(".")[0] in (package, "__main__")
        if is_users and getattr(module, "__dict__", {}).get(own_name) is original:
            setattr(module, own_name, replacement)
