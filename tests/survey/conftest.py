from pathlib import Path

import numpy as np
import pytest
from surveys import CORNER, make_las

from torch_nagsample import cli


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        ended, printed = cli.main(list(map(str, words))), "".join(capsys.readouterr())
        assert ended == status, printed
        return printed

    return run


@pytest.fixture
def survey(run):
    """Two files that meet inside a tile, with other offsets and formats, and withheld points."""
    rng, files = np.random.default_rng(0), {}
    Path("in/east").mkdir(parents=True)
    for name, west, form in [("a.las", 0, 1), ("east/b.laz", 14, 6)]:
        xyz = rng.uniform(0, [14, 15, 2], (900, 3)) + CORNER + [west, 0, 0]
        codes, withheld = rng.choice([2, 5, 6, 9], 900), np.arange(900) < 7
        files[name] = make_las(xyz, form, CORNER + west, classification=codes, withheld=withheld)
        files[name].write(f"in/{name}")
    return files
