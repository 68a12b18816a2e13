"""Acting on a program's imports, and standing in for its packages."""

import importlib
import importlib.util
import sys

import pytest

from torch_nagsample._bridge.imports import after_import, supply

MODULES = {"peer": {"origin": "ours"}, "peer.part": {"origin": "our part"}}


@pytest.fixture
def write_peer(tmp_path, monkeypatch):
    """Writes a package `peer`, given the code of its submodule `part`."""

    def write(code):
        (tmp_path / "peer").mkdir()
        (tmp_path / "peer/__init__.py").write_text("origin = 'theirs'")
        (tmp_path / "peer/part.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)

    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    yield write
    for name in MODULES:
        sys.modules.pop(name, None)


def test_actions_follow_the_import_of_their_module(write_peer):
    write_peer("value = 7")
    seen = []
    after_import("peer.part", lambda: seen.append(sys.modules["peer.part"].value))
    after_import("peer.part", lambda: seen.append("second"))
    importlib.import_module("peer")
    assert seen == []
    importlib.import_module("peer.part")
    assert seen == [7, "second"]


def test_a_package_that_imports_is_kept(write_peer):
    write_peer("")
    assert not supply(MODULES) and sys.modules["peer"].origin == "theirs"


@pytest.mark.parametrize("code", [None, "raise ValueError('built for another NumPy')"])
def test_a_missing_or_broken_package_is_stood_in_for(write_peer, code):
    if code:
        write_peer(code)
    assert supply(MODULES)
    assert importlib.import_module("peer").part.origin == "our part"
    assert importlib.util.find_spec("peer.part").name == "peer.part"
