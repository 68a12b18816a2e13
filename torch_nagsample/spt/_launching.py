"""Running a script so that its `import src` accelerates SPT."""

import os
import runpy
import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from . import _frnn
from ._lists import accelerate

# These environment variables tell child processes which script to run, and how.
_SCRIPT, _PARTITION = "NAGSAMPLE_SPT_SCRIPT", "NAGSAMPLE_SPT_PARTITION"


class _AfterImport(MetaPathFinder):
    """Waits for the script's own `import src`, which may follow set-up that it depends on."""

    def __init__(self, partition: bool) -> None:
        self.partition = partition

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "src" else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_accelerate(module: Any) -> None:
            _frnn.stand_in()
            execute(module)
            accelerate(self.partition)

        spec.loader.exec_module = execute_and_accelerate  # type: ignore[method-assign]
        return spec


def become_script(main: dict[str, Any]) -> None:
    """Runs the script in the namespace of the main module."""
    script = Path(os.environ[_SCRIPT])
    sys.argv[0] = main["__file__"] = str(script)
    sys.path.insert(0, str(script.parent))
    sys.meta_path.insert(0, _AfterImport(bool(os.environ[_PARTITION])))
    exec(compile(script.read_bytes(), script, "exec"), main)


def launch(script: Path, arguments: list[str], partition: bool) -> None:
    os.environ.update({_SCRIPT: str(script.resolve()), _PARTITION: "1" * partition})
    sys.argv[1:] = arguments
    runpy.run_module(f"{__package__}._script", run_name="__main__", alter_sys=True)
