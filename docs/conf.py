"""The settings of Sphinx, for `make docs`."""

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


def add_schema(app: Any, kind: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    is_operator = kind == "function" and ".ops." in value.__module__
    if is_operator and (operator := getattr(torch.ops.nagsample, value.__name__, None)):
        lines += ["", f"Its operator in `torch.ops` is `{operator.default._schema}`."]


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", add_schema)
