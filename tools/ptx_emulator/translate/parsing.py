"""Reads PTX into variables, functions and instructions."""

import re
from collections import ChainMap
from dataclasses import dataclass

from .instruction import (
    TYPE,
    Instruction,
    UnsupportedError,
    width,
)

VARIABLE = re.compile(
    r"(?:\.(?:visible|weak|extern) )*\.(?P<space>global|const|shared|local|param) "
    r"(?:\.align (?P<align>\d+) )?\.(?P<type>\w+) (?:\.ptr(?: ?\.\w+| \d+)* )?(?P<name>[\w$]+)"
    r"(?:\[(?P<count>\d*)\])?(?: ?= ?(?P<values>.*))?"
)
FUNCTION = re.compile(
    r"\s*(?:\.(?:visible|weak|extern)\s+)*\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?"
    r"\s*(?P<name>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^{;]*)(?P<end>[{;])"
)
STATEMENT = re.compile(r"\s*(\{|\}|[\w$]+:(?!:|\s*\.branchtargets)|[^;]*;)")


@dataclass
class Variable:
    space: str
    name: str
    type: str
    count: int  # 0 for dynamic shared memory.
    align: int
    values: list[str]

    @property
    def bytes(self) -> int:
        return self.count * width(self.type) // 8


@dataclass
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]  # The results come first.
    directives: str
    statements: list[str]


def parse_variable(text: str) -> Variable:
    if not (found := VARIABLE.fullmatch(" ".join(text.split()))):
        raise UnsupportedError(f"unknown declaration: {text}")
    values = [value.strip() for value in (found["values"] or "").strip("{}").split(",") if value]
    count = 1 if found["count"] is None else int(found["count"] or len(values))
    align = int(found["align"] or width(found["type"]) // 8)
    return Variable(found["space"], found["name"], found["type"], count, align, values)


def parse_instruction(text: str, symbols: ChainMap[str, str]) -> Instruction:
    head, _, rest = text.partition(" ")
    name, *suffixes = head.split(".")
    operands = [part.strip() for part in re.findall(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*", rest)]
    types = [suffix for suffix in suffixes if TYPE.fullmatch(suffix)]
    modifiers = [suffix for suffix in suffixes if suffix not in types]
    return Instruction(name, modifiers, types, operands, symbols)


def without_debug_data(text: str) -> str:
    """Drops comments and debug sections, and makes each `.loc` a statement that names its file."""
    files = dict(re.findall(r'^\s*\.file\s+(\d+) "([^"]*)"', text, flags=re.M))
    text = re.sub(r"//.*|^\s*\.(version|target|address_size|file)\s.*", "", text, flags=re.M)
    text = re.sub(r"^\s*\.section\s[^}]*\}", "", text, flags=re.M)
    return re.sub(
        r"^\s*\.loc\s+(\d+) (\d+).*", lambda at: f".loc {files[at[1]]}:{at[2]};", text, flags=re.M
    )


def parse_module(text: str) -> tuple[list[Variable], dict[str, Function]]:
    variables, functions = [], {}
    position, text = 0, without_debug_data(text).rstrip()

    def next_statement() -> str:
        nonlocal position
        if not (found := STATEMENT.match(text, position)):
            raise UnsupportedError(f"cannot parse: {text[position : position + 200]}")
        position = found.end()
        return " ".join(found[1].rstrip(";").split())

    while position < len(text):
        if not (header := FUNCTION.match(text, position)):
            variables.append(parse_variable(next_statement()))
            continue
        position = header.end()
        if header["end"] == ";":
            continue
        statements, depth = [], 1
        while depth:
            statement = next_statement()
            depth += (statement == "{") - (statement == "}")
            if statement.startswith(".shared"):
                variables.append(parse_variable(statement))
            elif statement and not statement.startswith(".pragma"):
                statements.append(statement)
        listed = f"{header['results'] or ''},{header['parameters'] or ''}".split(",")
        parameters = [parse_variable(part) for part in listed if part.strip()]
        name, is_kernel = header["name"], header["kind"] == "entry"
        functions[name] = Function(name, is_kernel, parameters, header["directives"], statements)
    return variables, functions
