"""Imports and includes run one way, and PyTorch's private interfaces are used in one place."""

import ast
import graphlib
import re

import pytest
from inputs import ROOT

PACKAGE = ROOT / "torch_nagsample"
# Each may import those on later lines, and none of those beside it but as `BESIDE` says.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["__init__"],
    ["spt", "pyg", "pointcept", "survey"],
    ["_bridge"],
    ["compat", "io", "transforms", "nn", "graph"],
    ["data"],
    ["_selection"],
    ["ops"],
    ["_library"],
    ["_build", "_C", "_errors", "_optional", "_torch_private"],
]
BESIDE = {("nn", "transforms")}
# Methods such as `Data.save` hand their work to a module above, which they import when called.
DELEGATED = {
    "data/data.py": {"data/_pyg.py", "io/_hdf5_read.py", "io/_hdf5_write.py"},
    "data/nag.py": {"io/_hdf5_read.py", "io/_hdf5_write.py", "transforms/_presets.py"},
}
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def module_at(parts):
    base = PACKAGE.joinpath(*parts)
    candidates = base / "__init__.py", base.with_suffix(".py"), base.with_suffix(".pyi")
    return next((path for path in candidates if path.exists()), None)


def imports_of(path):
    """Also those inside functions, but for `DELEGATED`."""
    delegated = {PACKAGE / name for name in DELEGATED.get(str(path.relative_to(PACKAGE)), ())}
    package = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = [*package[: len(package) + 1 - node.level], *(node.module or "").split(".")]
            base = list(filter(None, base))
            found = {module_at([*base, alias.name]) or module_at(base) for alias in node.names}
            yield from found - delegated if node.col_offset else found
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            assert "torch_nagsample" not in ast.unparse(node), f"{path}: import it relatively"


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].split(".")[0]


IMPORTS = {path: set(imports_of(path)) for path in PACKAGE.rglob("*.py")}


def test_python_layers_import_downwards():
    pairs = {(layer_of(a), layer_of(b)) for a, targets in IMPORTS.items() for b in targets}
    assert ("data", "ops") in pairs
    assert {(a, b) for a, b in pairs - BESIDE if a != b and DEPTH[a] >= DEPTH[b]} == set()


def test_no_python_files_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) >= len(IMPORTS)


def includes_of(path):
    return re.findall(r'#include ["<](.*)[">]', path.read_text())


@pytest.mark.parametrize("side", ["cpu", "cuda"])
def test_a_family_reaches_another_only_through_its_kernels(side):
    paths = list(ROOT.glob(f"csrc/{side}/*/**/*.*"))
    assert paths
    for path in paths:
        family = path.relative_to(ROOT).parts[2]
        allowed = ["nagsample.h", "common/", f"{side}/primitives/", f"{side}/{family}/"]
        allowed += [] if family == "primitives" else [f"{side}/kernels."]
        own = [name for name in includes_of(path) if (ROOT / "csrc" / name).exists()]
        assert [name for name in own if not name.startswith(tuple(allowed))] == [], path
        assert not [name for name in includes_of(path) if re.match(r"\.\.|ATen|c10|torch", name)]


def test_both_back_ends_have_the_same_families():
    cpu, cuda = ({p.name for p in ROOT.glob(f"csrc/{side}/*/")} for side in ("cpu", "cuda"))
    assert {name for name in cpu ^ cuda if "." not in name} == set()


def test_private_torch_names_stand_in_one_module():
    private = re.compile(r"\btorch(?!\.ops)(\.\w+)*\.(_[a-zA-Z]\w*|experimental)|\._base\b")
    using = {path.name for path in IMPORTS if private.search(path.read_text())}
    assert using == {"_torch_private.py"}


def test_only_ops_calls_private_operators():
    """A module may also call an operator that it defines itself."""
    calling = set()
    for path in IMPORTS:
        text = path.read_text()
        names = re.findall(r"\bops\.nagsample\.(_\w+)", text)
        if any(f'"nagsample::{name}"' not in text for name in names):
            calling.add(layer_of(path))
    assert calling == {"ops"}


def test_each_family_has_one_file_on_each_layer():
    families = {path.name for path in ROOT.glob("csrc/cpu/*/") if path.is_dir()} - {"primitives"}
    families.add("memory")  # It has no kernels.
    binding = [p for p in ROOT.glob("csrc/ops/*.cpp") if "TORCH_LIBRARY" in p.read_text()]
    assert {path.stem for path in binding} == families
    assert {path.stem for path in PACKAGE.glob("ops/[!_]*.py")} == families
    assert {path.stem.removeprefix("test_") for path in ROOT.glob("tests/ops/*.py")} >= families
