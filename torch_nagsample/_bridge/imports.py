"""Acting when a program imports a module, and supplying the modules that it cannot import."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Watcher(MetaPathFinder):
    def __init__(self, name: str, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self.name, self.context = name, context

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_in_context(module: ModuleType) -> None:
            with self.context():
                execute(module)

        spec.loader.exec_module = execute_in_context  # type: ignore[method-assign]
        return spec


def around_import(name: str, context: Callable[[], AbstractContextManager[Any]]) -> None:
    """Has the module `name` run inside `with context():`, whenever the program imports it.

    A script may have to set its paths up first, so a launcher cannot import the module itself.
    """
    sys.meta_path.insert(0, _Watcher(name, context))


def after_import(name: str, action: Callable[[], object]) -> None:
    """Calls `action` as soon as the program has imported the module `name`."""

    @contextlib.contextmanager
    def then_act() -> Any:
        yield
        action()

    around_import(name, then_act)


def can_import(name: str) -> bool:
    """Finding a module is not enough, as one built for another NumPy or torch fails to load."""
    try:
        importlib.import_module(name)
    except Exception:  # Such a module may raise anything.
        return False
    return True


def supply(modules: Mapping[str, Mapping[str, Any]]) -> bool:
    """Stands in for a package, unless the real one imports. Returns whether it stood in.

    `modules` has the members of the package and of each of its submodules, parents first.
    """
    if all(map(can_import, modules)):
        return False
    for name, members in modules.items():
        module = sys.modules[name] = ModuleType(name)
        # `importlib.util.find_spec` refuses a module that has no spec.
        module.__spec__, module.__path__ = ModuleSpec(name, None, is_package=True), []
        vars(module).update(members)
        parent, _, child = name.rpartition(".")
        if parent in modules:
            setattr(sys.modules[parent], child, module)
    return True
