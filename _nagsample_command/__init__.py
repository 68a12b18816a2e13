"""Starts `nagsample`. It is outside the package, so that `--help` need not wait for torch, and a
failure to import that is one line."""

import sys

from .arguments import parse


def main() -> int:
    parse(sys.argv[1:])
    try:
        from torch_nagsample import cli
    except ImportError as error:
        print(f"nagsample: {error}", file=sys.stderr)
        return 1
    return cli.main()
