"""The settings of Sphinx, for `make docs`."""

import importlib
import inspect
import itertools
import shutil
import sys
from pathlib import Path
from typing import Any

import torch

import torch_nagsample

project, release = "torch_nagsample", torch_nagsample.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
napoleon_use_ivar = True
exclude_patterns = ["_templates"]
templates_path = ["_templates"]
default_role = "code"
myst_heading_anchors = 3
smartquotes = False

html_theme, html_title = "furo", f"{project} {release}"
html_show_copyright = False
html_static_path, html_css_files = ["_static"], ["manual.css"]

add_module_names = False
python_use_unqualified_type_names = True
python_maximum_signature_line_length = 90
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "member-order": "groupwise",
    "inherited-members": "Module,NodeLoader,DataLoader,BaseSampler,BaseException,tuple,object",
}


def schema_of(value: Any) -> str | None:
    """The schema of the operator that has a function's name, if there is one."""
    is_wrapper = inspect.isfunction(value) and ".ops." in value.__module__
    operator = getattr(torch.ops.nagsample, value.__name__, None) if is_wrapper else None
    return operator and str(operator.default._schema)


def add_schema(app: Any, kind: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    if schema := schema_of(value):
        lines += ["", f"Its operator in `torch.ops` is `{schema}`."]


def summary_of(module: str) -> str:
    return " ".join((sys.modules[module].__doc__ or "").partition("\n\n")[0].split())


def reference_page(package: Any) -> str:
    """Lists a package's `__all__`. The names of each public module get a table of their own, under
    that module's summary."""
    tables: dict[str, list[str]] = {"": []}
    exported = {name: getattr(package, name) for name in package.__all__}
    callables = {name: value.__module__ for name, value in exported.items() if callable(value)}
    for name in sorted(callables, key=callables.__getitem__):
        module = callables[name]
        summary = "" if "._" in module else summary_of(module)
        tables.setdefault(summary, []).append(f"   {name}")
    title = package.__name__
    parts = [f"{title}\n{'=' * len(title)}", f".. currentmodule:: {title}"]
    for summary, names in tables.items():
        if names:
            parts += [
                summary,
                ".. autosummary::\n   :toctree:\n   :nosignatures:",
                "\n".join(names),
            ]
    return "\n\n".join(parts) + "\n"


def reference_pages() -> dict[str, str]:
    """The page of each package that has an `__all__`."""
    root = Path(torch_nagsample.__file__).parent
    folders = (path.parent.relative_to(root.parent) for path in sorted(root.rglob("__init__.py")))
    names = (".".join(folder.parts) for folder in folders)
    packages = [importlib.import_module(name) for name in names if "._" not in name]
    return {p.__name__: reference_page(p) for p in packages if hasattr(p, "__all__")}


def schemas_page() -> str:
    """Lists the public operators in `torch.ops`, by the module that has their functions."""
    title = "torch.ops.nagsample"
    parts = [
        f"{title}\n{'=' * len(title)}",
        "Importing `torch_nagsample` registers these operators. Each name below links to the"
        " function that describes the operator's arguments and results.",
    ]
    functions = [getattr(torch_nagsample, name) for name in sorted(torch_nagsample.__all__)]
    operators = sorted(filter(schema_of, functions), key=lambda function: function.__module__)
    for module, members in itertools.groupby(operators, lambda function: function.__module__):
        parts.append(f".. rubric:: {summary_of(module)}")
        parts += [f":func:`~torch_nagsample.{f.__name__}`\n    ``{schema_of(f)}``" for f in members]
    return "\n\n".join(parts) + "\n"


def write_reference(app: Any, config: Any) -> None:
    folder = Path(app.srcdir) / "api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "schemas.rst").write_text(schemas_page())
    for name, page in reference_pages().items():
        (folder / f"package.{name}.rst").write_text(page)


def setup(app: Any) -> None:
    app.connect("config-inited", write_reference)
    app.connect("autodoc-process-docstring", add_schema)
