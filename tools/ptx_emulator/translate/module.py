"""Puts a module's C together: its variables, its functions and the table of its kernels."""

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .collectives import COLLECTIVES
from .floats import by_halves
from .instruction import (
    FLOAT_OPCODES,
    INTEGER_OPCODES,
    TYPE,
    Instruction,
    UnsupportedError,
    is_float,
    items,
    literal,
    storage_type,
)
from .memory import POLLING
from .parsing import Function, parse_instruction, parse_module, parse_variable

SPECIAL_REGISTERS = {
    **{f"%tid.{axis}": f"thread->index.{axis}" for axis in "xyz"},
    **{f"%ntid.{axis}": f"block_size.{axis}" for axis in "xyz"},
    **{f"%ctaid.{axis}": f"block_index.{axis}" for axis in "xyz"},
    **{f"%nctaid.{axis}": f"grid_size.{axis}" for axis in "xyz"},
    "%laneid": "LANE",
    "%warpid": "(thread->number / 32)",
    "%lanemask_eq": "(1u << LANE)",
    "%lanemask_lt": "((1u << LANE) - 1)",
    "%lanemask_le": "((2u << LANE) - 1)",
    "%lanemask_gt": "(~1u << LANE)",
    "%lanemask_ge": "(~0u << LANE)",
    "%dynamic_smem_size": "dynamic_shared_bytes",
    "WARP_SZ": "32",
}
BUILT_IN = {"vprintf()": "device_printf", "__assertfail()": "device_assert"}
ENDS_A_RUN = {"bra", "brx", "ret", "exit", "call"}
NO_ARITHMETIC = {"ld", "ldu", "st", "mov", "selp"}


def translate_instruction(op: Instruction) -> str:
    table = FLOAT_OPCODES if op.types and is_float(op.type) else INTEGER_OPCODES
    if op.opcode not in table:
        raise UnsupportedError("unknown opcode")
    handler, known = table[op.opcode]
    if unknown := [modifier for modifier in op.modifiers if modifier not in known]:
        raise UnsupportedError(f"unknown modifier .{unknown[0]}")
    return by_halves(op, handler) if op.types and op.type.endswith("x2") else handler(op)


def source_line(location: str, so_far: str) -> str:
    """Of a `.loc`. Within code inlined from CUDA's headers, the caller's line says more."""
    _, in_headers, name = location.rpartition("/include/")
    if not in_headers:
        return location.removeprefix(f"{Path.cwd()}/")
    return f"<{name}>" if so_far[0] in "?<" else so_far


@dataclass
class Translation:
    """Of a function."""

    code: list[str] = field(default_factory=list)
    mentions: set[str] = field(default_factory=set)
    opcodes: set[str] = field(default_factory=set)
    polls: bool = False


class Module:
    def __init__(self, text: str) -> None:
        self.variables, self.functions = parse_module(text)
        self.translations: dict[str, Translation] = {}
        self.sites: list[str] = []
        # Numbers for names: they are short, and the C stays the same when only a name changes.
        self.symbols = {**SPECIAL_REGISTERS, **BUILT_IN}
        for number, variable in enumerate(self.variables):
            shared = variable.space == "shared"
            self.symbols[variable.name] = f"{'offset' if shared else '(u64)variable'}_{number}"
        for number, name in enumerate(self.functions):
            self.symbols[f"{name}()"] = f"function_{number}"

    def declare(self, text: str, symbols: ChainMap[str, str]) -> str:
        """Enters the names of a declaration within a function, and gives its C."""
        if found := re.fullmatch(r"\.reg ?\.(\w+) (.*)", text):
            if not TYPE.fullmatch(found[1]):
                raise UnsupportedError("unknown type")
            names = []
            for item in items(found[2]):
                stem, _, count = item.rstrip(">").partition("<")
                names += [f"{stem}{number}" for number in range(int(count))] if count else [stem]
            symbols.update({name: f"_{name.replace('%', '_')}_" for name in names})
            return f"u64 {', '.join(symbols[name] for name in names)};"
        variable = parse_variable(text)
        name = f"_{variable.name}_"
        symbols[variable.name] = f"(u64){name}"
        if variable.space == "local":
            return f"u64 {name} = allocate_local({variable.bytes}, {variable.align});"
        return f"_Alignas({variable.align}) u8 {name}[{variable.bytes}];"

    def translate_function(self, function: Function) -> Translation:
        parameters = {v.name: f"(u64)arguments[{i}]" for i, v in enumerate(function.parameters)}
        result, line = Translation(), "?"
        symbols, code = ChainMap(parameters, self.symbols), result.code
        instructions = fp64 = 0  # In the present straight run.

        def tally() -> None:
            nonlocal instructions, fp64
            if instructions:
                code.append(f"TALLY({instructions}, {fp64});")
            instructions = fp64 = 0

        for text in function.statements:
            try:
                if text in ("{", "}"):
                    symbols = symbols.new_child() if text == "{" else symbols.parents
                    code.append(text)
                elif text.endswith(":"):
                    tally()
                    code.append(f"{text};")
                elif found := re.fullmatch(r"([\w$]+): \.branchtargets (.*)", text):
                    symbols[found[1]] = found[2]
                elif text.startswith(".loc "):
                    line = source_line(text.removeprefix(".loc "), line)
                elif text.startswith("."):
                    code.append(self.declare(text, symbols))
                else:
                    guard, rest = text[1:].split(" ", 1) if text[0] == "@" else ("", text)
                    op = parse_instruction(rest, symbols)
                    op.source_line, op.sites = line, self.sites
                    instructions += 1
                    fp64 += "f64" in op.types and op.opcode not in NO_ARITHMETIC
                    if op.opcode in ENDS_A_RUN:
                        tally()
                    condition = f"if ({op.bits(guard)}) " if guard else ""
                    code.append(f"{condition}{{ {translate_instruction(op)} }}")
                    result.opcodes.add(op.opcode)
                    result.polls |= op.opcode == "ld" and op.has(*POLLING)
            except (UnsupportedError, LookupError, ValueError) as error:
                raise UnsupportedError(f"{error}\n    {text};\nin {function.name}") from error
        result.mentions = set(re.findall(r"[\w$]+", " ".join(function.statements)))
        return result

    def reachable(self, kernel: Function) -> list[Translation]:
        names = [kernel.name]
        for name in names:
            names += sorted(self.translations[name].mentions & self.functions.keys() - set(names))
        return [self.translations[name] for name in names]

    def describe_kernel(self, kernel: Function) -> str:
        """Its Kernel. It also starts the kernel's code by placing the shared variables."""
        functions = self.reachable(kernel)
        mentions = set().union(*(function.mentions for function in functions))
        shared = [v for v in self.variables if v.space == "shared" and v.name in mentions]
        end = 0
        for variable in sorted(shared, key=lambda variable: variable.count == 0):
            offset = -(-end // variable.align) * variable.align
            functions[0].code.insert(0, f"{self.symbols[variable.name]} = {offset};")
            end = offset + variable.bytes
        limit = 1024
        if bounds := re.search(r"\.(?:max|req)ntid ([\d, ]+)", kernel.directives):
            x, y, z = [*map(int, items(bounds[1])), 1, 1][:3]
            limit = x * y * z
        # As CUB's scans do, such a kernel may wait for the blocks before it.
        opcodes = set().union(*(function.opcodes for function in functions))
        polls = any(function.polls for function in functions)
        in_order = "nanosleep" in opcodes or (polls and bool(opcodes & COLLECTIVES))
        body = self.symbols[f"{kernel.name}()"]
        sizes = "".join(f"{parameter.bytes}, " for parameter in kernel.parameters)
        fields = f"{body}, {end}, {limit}, {int(in_order)}, (const u32[]){{{sizes}0}}"
        return f'{{"{kernel.name}", {fields}}},'

    def initial_value(self, text: str) -> str:
        found = re.fullmatch(r"(?:generic\()?([\w$]+)\)?(\+\d+)?", text)
        if found and found[1] in self.symbols:
            return self.symbols[found[1]] + (found[2] or "")
        if value := literal(text):
            return value
        raise UnsupportedError(f"unknown initial value {text}")

    def translate(self, entry: str) -> Iterator[str]:
        yield '#include "device.h"'
        table = []
        for number, variable in enumerate(self.variables):
            if variable.space == "shared":
                yield f"static u32 offset_{number};"
                continue
            array = f"{storage_type(variable.type)} variable_{number}[{variable.count}]"
            values = ", ".join(map(self.initial_value, variable.values))
            yield f"static _Alignas({variable.align}) {array} = {{{values}}};"
            table.append(f'{{"{variable.name}", variable_{number}, {variable.bytes}}},')
        for function in self.functions.values():
            self.translations[function.name] = self.translate_function(function)
            yield f"static void {self.symbols[f'{function.name}()']}(void **arguments);"
        yield from ["static const Site sites[] = {", *self.sites, "{0}};"]
        kernels = [self.describe_kernel(f) for f in self.functions.values() if f.is_kernel]
        for function in self.functions.values():
            yield f"static void {self.symbols[f'{function.name}()']}(void **arguments) {{"
            yield "bool carry = 0;"
            yield from self.translations[function.name].code
        yield from ["static Kernel kernels[] = {", *kernels, "{0}};"]
        yield from ["static Variable variables[] = {", *table, "{0}};"]
        yield "static Module module = {kernels, variables};"
        yield f"Module *{entry}(void *fat_binary) {{ return &module; }}"
