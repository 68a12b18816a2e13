"""Giving plyfile a header that it takes, and the digits of ASCII numbers that it would round."""

import io
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from .._optional import require

PLAIN_BYTES = bytes(range(128)).replace(b"%", b"")


def read_header(file: io.BufferedReader) -> Any:
    """Reads a header and tidies it for plyfile, which takes only ASCII, one kind of line end, and
    no space at the end of the first or last line."""
    if file.peek(3)[:3] != b"ply":
        raise ValueError("it does not start with 'ply'")
    text = io.TextIOWrapper(file, "latin-1", newline="")
    lines: list[str] = []
    while not lines or lines[-1].strip() != "end_header":
        if not (line := text.readline(1 << 20)):
            raise ValueError("its header has no end")
        lines.append(line)
    # After a header whose lines end in CR alone, an LF is the first byte of the points.
    is_cr = lines[0].endswith("\r") and lines[-1].endswith("\r\n")
    text.detach().seek(len("".join(lines)) - is_cr)
    plain = "".join(quote(line.rstrip(" \t\r\n"), PLAIN_BYTES, "latin-1") + "\n" for line in lines)
    return require("plyfile", "files").PlyData._parse_header(io.StringIO(plain))


def parse(path: Path) -> Any:
    """Binary rows of one length are mapped, and not read. ASCII floats are read as float64,
    whatever their properties declare."""
    with path.open("rb") as file:
        ply = read_header(file)
        stream = io.TextIOWrapper(file, "ascii") if ply.text else file
        for element in ply:
            # plyfile would allocate what the header claims before it reads a row.
            if element.count > path.stat().st_size:
                raise ValueError(
                    f"it is too short for the {element.count} {element.name!r} rows that it claims"
                )
            narrow = [own for own in element.properties if ply.text and own.val_dtype == "f4"]
            _set_type(narrow, "f8")
            element._read(stream, ply.text, ply.byte_order, "r")
            _set_type(narrow, "f4")
    return ply


def _set_type(properties: list[Any], dtype: str) -> None:
    for own in properties:
        own.val_dtype = dtype


@np.errstate(all="ignore")
def last_digits(values: np.ndarray) -> np.ndarray:
    """What the last digit of each number is worth, were it written with the fewest."""
    leading = np.floor(np.log10(np.abs(values)))
    steps = np.zeros(len(values))
    for digits in range(15, 0, -1):
        step = 10.0 ** (leading + 1 - digits)
        is_enough = np.abs(np.rint(values / step) * step - values) <= np.abs(values) * 1e-15
        steps[is_enough] = step[is_enough]
    return steps


@np.errstate(all="ignore")
def fits_float32(values: np.ndarray) -> bool:
    """Whether float32 gives back every digit of these numbers."""
    errors = np.abs(values.astype(np.float32) - values)
    return not (errors > last_digits(values) * 0.5001 + np.abs(values) * 1e-15).any()
