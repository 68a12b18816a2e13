"""python -m torch_nagsample.spt SCRIPT [ARGUMENT ...]: runs one of SPT's scripts, accelerated."""

import argparse
import runpy
import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from . import _frnn, accelerate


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


def main() -> None:
    parser = argparse.ArgumentParser("python -m torch_nagsample.spt", description=__doc__)
    parser.add_argument("--partition", action="store_true", help="replace cut-pursuit too")
    parser.add_argument("script", type=Path, help="such as src/train.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    options = parser.parse_args()
    if not options.script.is_file():
        parser.error(f"there is no script {options.script}")
    sys.argv = [str(options.script), *options.arguments]
    sys.path.insert(0, str(options.script.resolve().parent))
    sys.meta_path.insert(0, _AfterImport(options.partition))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
