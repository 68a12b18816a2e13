"""Every example in a docstring runs, and the public callables have one."""

import doctest
import importlib
import inspect
import re

import pytest
import torch
from inputs import ROOT

import torch_nagsample as ns
from torch_nagsample import transforms as T

PACKAGE = ROOT / "torch_nagsample"
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    found = doctest.DocTestFinder().find(module, globs={"torch": torch, "ns": ns, "T": T})
    assert sum(len(test.examples) for test in found) == inspect.getsource(module).count(">>> ")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in found:
        torch.manual_seed(0)
        runner.run(test)
    assert runner.failures == 0


def public_names():
    for package in ("", ".transforms", ".survey", ".nn", ".pyg", ".spt"):
        module = importlib.import_module(f"torch_nagsample{package}")
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value


def public_callables():
    """Our functions and classes, and the methods that those classes define or get from ours."""
    found = {}
    for name, value in public_names():
        found[value] = name
        methods = inspect.getmembers(value, inspect.isroutine) if inspect.isclass(value) else []
        for own, method in methods:
            if own[0] != "_" and getattr(method, "__module__", "").startswith("torch_nagsample"):
                found.setdefault(getattr(method, "__func__", method), f"{name}.{own}")
    return found


# Frameworks call these, and the examples of their classes show how.
CALLED_BACK = ("forward", "filter_fn", "sample_from_nodes", "sample_from_edges")
OVERRIDDEN = ("choose", "neighborhood")


def test_each_public_callable_has_an_example():
    lacking = [
        name for f, name in public_callables().items() if ">>>" not in (inspect.getdoc(f) or "")
    ]
    assert [name for name in lacking if not name.endswith(CALLED_BACK + OVERRIDDEN)] == []
    assert len(lacking) <= 10


def test_the_reference_lists_each_public_name_once():
    listed, module = [], None
    for line in (ROOT / "docs/api.rst").read_text().splitlines():
        if match := re.fullmatch(r"\.\. currentmodule:: (\S+)", line):
            module = match[1]
        elif re.fullmatch(r"   \w+", line):
            listed.append(f"{module}.{line.strip()}")
    assert sorted(listed) == sorted(name for name, _ in public_names())
