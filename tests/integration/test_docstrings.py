"""Every example in a docstring runs, and the public callables have one and name their arguments."""

import doctest
import importlib
import inspect
import re
import runpy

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
    """What the package and its subpackages export."""
    names = (".".join(path.parent.relative_to(ROOT).parts) for path in PACKAGE.rglob("__init__.py"))
    for module in [importlib.import_module(name) for name in sorted(names) if "._" not in name]:
        for name in getattr(module, "__all__", []):
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("torch_nagsample")


def public_callables():
    """Our functions and classes, and the methods that those classes define or get from ours. Each
    is given with its name and with the class whose example may serve for it."""
    found = {}
    for name, value in public_names():
        found[value] = name, value
        for own, method in (
            inspect.getmembers(value, inspect.isroutine) if inspect.isclass(value) else []
        ):
            if own[0] != "_" and is_ours(method):
                found.setdefault(getattr(method, "__func__", method), (f"{name}.{own}", value))
    return found


def unnamed_arguments(value):
    """An argument is named by a line of `Args`, or between backticks. Examples do not count."""
    is_class = inspect.isclass(value)
    if is_class and not (is_ours(value.__init__) or hasattr(value, "_fields")):
        return []
    text = inspect.getdoc(value) or ""
    if is_class:
        text += "\n\n" + (value.__init__.__doc__ or "")
    prose = re.sub(r">>> .*?(\n\n|\Z)", "", text, flags=re.DOTALL)
    labels = re.findall(r"^ +([\w*, ]+):", prose, re.MULTILINE) + re.findall(r"`(.*?)`", prose)
    named = {"self", "cls", *re.findall(r"\w+", " ".join(labels))}
    return [name for name in inspect.signature(value).parameters if name not in named]


def test_each_public_callable_has_an_example():
    lacking = [
        name
        for value, (name, owner) in public_callables().items()
        if not any(">>>" in (inspect.getdoc(x) or "") for x in (value, owner))
    ]
    assert lacking == []


def test_each_public_callable_names_its_arguments():
    unnamed = {name: unnamed_arguments(value) for value, (name, _) in public_callables().items()}
    assert {name: arguments for name, arguments in unnamed.items() if arguments} == {}


def test_an_argument_that_only_an_example_or_a_sentence_has_is_unnamed():
    def scale(size, low, high, origin, mode, *rest):
        """Scales by the size, about `origin`.

        Args:
            low, high: The range.

        >>> scale(mode="a")
        """

    assert unnamed_arguments(scale) == ["size", "mode", "rest"]


def test_the_reference_lists_each_public_name_once():
    pages = runpy.run_path(ROOT / "docs/conf.py")["reference_pages"]()
    listed = [
        f"{package}.{name}"
        for package, page in pages.items()
        for name in re.findall(r"^   (\w+)$", page, re.MULTILINE)
    ]
    assert sorted(listed) == sorted(name for name, _ in public_names())


def test_the_reference_lists_the_schema_of_each_public_operator():
    page = runpy.run_path(ROOT / "docs/conf.py")["schemas_page"]()
    registered = map(str, torch._C._jit_get_all_schemas())
    public = [schema for schema in registered if re.match("nagsample::[^_]", schema)]
    assert sorted(re.findall("``(.*)``", page)) == sorted(public)
