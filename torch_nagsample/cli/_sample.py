"""`nagsample sample` and `nagsample show`."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch

from .._errors import naming
from .._optional import require
from ..io._files import reading
from ..survey._inputs import note_copy
from ..survey._report import sizes
from ..survey._workplace import check_picture, check_suffix, claim_file
from ..transforms import Compose
from . import _files, _picture


def read_transforms(path: Path, key: str | None) -> Compose:
    OmegaConf = require("omegaconf", "files").OmegaConf
    # As bytes, so that the parser tells the encoding.
    with reading(path, "YAML"), path.open("rb") as file:
        config = OmegaConf.load(file)
        # Only this list is resolved, as the rest may need resolvers that its own program adds.
        chosen = config if key is None else OmegaConf.select(config, key, throw_on_missing=True)
        is_list = OmegaConf.is_list(chosen)
        entries = is_list and OmegaConf.to_container(chosen, resolve=True, throw_on_missing=True)
    with naming(str(path)):
        if not is_list:
            lists = _lists(OmegaConf.to_container(config))
            raise ValueError(f"--key must name one of its lists, {lists}, not {key!r}")
        return Compose.from_config(entries)


def _lists(content: Any, prefix: str = "") -> list[str]:
    """The dotted paths of the lists of mappings."""
    if isinstance(content, dict):
        return [path for key in content for path in _lists(content[key], f"{prefix}{key}.")]
    has_entries = isinstance(content, list) and all(isinstance(entry, dict) for entry in content)
    return [prefix[:-1]] if has_entries else []


def run(options: Namespace) -> None:
    transforms = read_transforms(options.transforms, options.key)
    if options.output:
        check_suffix(options.output, is_nag=False)
        claim_file(options.output, options.force)
    content = _files.read(options.input)
    torch.manual_seed(options.seed % 2**64)
    start = time.perf_counter()
    result = transforms(content)
    elapsed = time.perf_counter() - start
    if options.output:
        _files.write_copy(options.output, result)
        note_copy(options.input.parent, options.input, options.output)
    print(f"{sizes(content)} -> {sizes(result)} nodes in {elapsed * 1e3:.1f} ms")


def show(options: Namespace) -> None:
    check_picture(options.output, options.force)
    transforms = options.transforms and read_transforms(options.transforms, options.key)
    content = _files.read(options.input)
    torch.manual_seed(options.seed % 2**64)
    sample = transforms(content) if transforms else None
    view = options.by, options.level, options.window
    _picture.draw(options.output, options.input.name, content, sample, *view)
    print(options.output)
