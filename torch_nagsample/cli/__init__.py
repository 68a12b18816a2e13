"""The `nagsample` command."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from _nagsample_command.arguments import parse

from .._errors import USER_ERRORS, one_line
from ..survey._signals import ending_cleanly
from . import _demo, _info, _sample, _survey

_COMMANDS: dict[str, Callable[[Namespace], int | None]] = {
    "demo": _demo.run,
    "info": _info.run,
    "voxelize": _survey.run,
    "build": _survey.run,
    "train": _survey.train,
    "predict": _survey.run,
    "label": _survey.run,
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
