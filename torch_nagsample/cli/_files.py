"""The command's inputs and outputs."""

import sys
from pathlib import Path

from ..data.data import Data
from ..data.nag import NAG
from ..io._hdf5_read import load_either
from ..io._provenance import PROVENANCE
from ..io.cloud import is_cloud_file, read_cloud, write_cloud
from ..survey._report import failure_lines
from ..survey._workplace import check_suffix


def read(path: Path) -> Data | NAG:
    return read_cloud(path) if is_cloud_file(path) else load_either(path)


def write_copy(path: Path, content: Data | NAG) -> None:
    """Saves a sampled NAG or cloud. It keeps the note of its sources, but loses its recipe, so that
    `build` never takes it for an output of its own."""
    check_suffix(path, isinstance(content, NAG))
    lowest = next(iter(content)) if isinstance(content, NAG) else content
    records = lowest._values.get(PROVENANCE)
    for record in records if isinstance(records, list) else [records]:
        if isinstance(record, dict):
            record.pop("recipe", None)
    if isinstance(content, Data) and is_cloud_file(path):
        write_cloud(path, content)
    else:
        content.save(path)


def report_failures(failed: dict[Path, str]) -> int:
    """Prints the failures, and returns the command's exit status."""
    for line in failure_lines(failed):
        print(f"nagsample: {line}", file=sys.stderr)
    return int(bool(failed))
