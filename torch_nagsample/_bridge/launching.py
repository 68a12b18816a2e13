"""Running a user's script so that a bridge is set up in it, and in every process that it starts."""

import argparse
import json
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# This environment variable tells child processes which script to run, and how to set up first.
_PLAN = "NAGSAMPLE_LAUNCH"


def launch(parser: argparse.ArgumentParser, set_up: Callable[..., None]) -> None:
    """Runs the script that the command line names, with the arguments that follow it.

    `parser` holds the launcher's own options. Each process calls `set_up` with them as keywords
    before it runs the script, so `set_up` must be importable, and the options must fit in JSON.
    """
    parser.add_argument("script", type=Path, help="the Python file to run")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    options = vars(parser.parse_args())
    script, sys.argv[1:] = options.pop("script"), options.pop("arguments")
    if not script.is_file():
        parser.error(f"there is no script {script}")
    function = f"{set_up.__module__}:{set_up.__qualname__}"
    os.environ[_PLAN] = json.dumps([str(script.resolve()), function, options])
    runpy.run_module(f"{__package__}.script", run_name="__main__", alter_sys=True)


def become_script(main: dict[str, Any]) -> None:
    """Sets the bridge up, and runs the script in the namespace of the main module."""
    script, function, options = json.loads(os.environ[_PLAN])
    sys.argv[0] = main["__file__"] = script
    # `python -m` puts the working folder first, where it would hide the code that PYTHONPATH names.
    if sys.path[0] == str(Path.cwd()):
        sys.path.append(sys.path.pop(0))
    sys.path.insert(0, str(Path(script).parent))
    pkgutil.resolve_name(function)(**options)
    exec(compile(Path(script).read_bytes(), script, "exec"), main)
