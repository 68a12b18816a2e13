"""Starts `nagsample`. It is outside the package, so that a failure to import that is one line."""

import sys


def main() -> int:
    try:
        from torch_nagsample import cli
    except ImportError as error:
        print(f"nagsample: {error}", file=sys.stderr)
        return 1
    return cli.main()
