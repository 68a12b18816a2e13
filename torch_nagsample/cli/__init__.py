"""The `nagsample` command."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from _nagsample_command.arguments import parse

from . import _convert, _demo, _info, _label, _sample, _tiles
from ._files import USER_ERRORS, one_line
from ._signals import ending_cleanly


def _build(options: Namespace) -> int:
    return _tiles.run(options) if options.tile else _convert.run(options)


_COMMANDS: dict[str, Callable[[Namespace], int | None]] = {
    "demo": _demo.run,
    "info": _info.run,
    "voxelize": _convert.run,
    "build": _build,
    "label": _label.run,
    "sample": _sample.run,
    "show": _sample.show,
    "build-ext": _info.build_binding,
}


def main(arguments: Sequence[str] | None = None) -> int:
    options, told = parse(arguments), set()

    def tell_once(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in told:
            told.add(str(message))
            print(f"nagsample: warning: {message}", file=sys.stderr)

    try:
        with warnings.catch_warnings(), ending_cleanly():
            warnings.showwarning = tell_once
            return _COMMANDS[options.command](options) or 0
    except USER_ERRORS as error:
        print(f"nagsample: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
