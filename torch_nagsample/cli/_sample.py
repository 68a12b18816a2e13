"""`nagsample sample` and `nagsample show`."""

import time
from argparse import Namespace
from pathlib import Path

import torch

from .._errors import naming
from ..io._files import reading, require
from ..transforms import Compose
from . import _files, _picture


def read_transforms(path: Path, key: str | None) -> Compose:
    # YAML 1.2, in which 1e-3 is a number.
    parser = require("ruamel.yaml", "files").YAML(typ="safe")
    with reading(path, "YAML"):
        entries = parser.load(path)
    with naming(str(path)):
        if key is not None or (isinstance(entries, dict) and "transform" not in entries):
            mapping = entries if isinstance(entries, dict) else {}
            if key not in mapping:
                lists = [name for name, value in mapping.items() if isinstance(value, list)]
                raise ValueError(f"--key must name one of its lists, {lists}, not {key!r}")
            entries = mapping[key]
        return Compose.from_config(entries)


def run(options: Namespace) -> None:
    transforms = read_transforms(options.transforms, options.key)
    if options.output:
        _files.check_suffix(options.output, is_nag=False)
        _files.check_free(options.output, options.force)
    content = _files.read(options.input)
    torch.manual_seed(options.seed % 2**64)
    start = time.perf_counter()
    result = transforms(content)
    elapsed = time.perf_counter() - start
    if options.output:
        _files.write(options.output, result)
    print(f"{_files.sizes(content)} -> {_files.sizes(result)} nodes in {elapsed * 1e3:.1f} ms")


def show(options: Namespace) -> None:
    _picture.check_output(options.output, options.force)
    transforms = options.transforms and read_transforms(options.transforms, options.key)
    content = _files.read(options.input)
    torch.manual_seed(options.seed % 2**64)
    sample = transforms(content) if transforms else None
    _picture.draw(options.output, options.input.name, content, sample, options.by, options.level)
    print(options.output)
