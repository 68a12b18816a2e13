"""The `nagsample` command."""

import sys
import warnings
from collections.abc import Sequence

from . import _parser
from ._files import USER_ERRORS, one_line


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser.build().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(
                f"nagsample: warning: {text}", file=sys.stderr
            )
            return options.run(options) or 0
    except USER_ERRORS as error:
        print(f"nagsample: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
