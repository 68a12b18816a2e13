"""An instruction with its types and operands, and the table of opcodes that translate it."""

import re
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field


class UnsupportedError(Exception):
    pass


TYPE = re.compile(r"pred|[usb](8|16|32|64)|f32|f64|b?f16(x2)?")


def is_float(kind: str) -> bool:
    return "f" in kind


def width(kind: str) -> int:
    return 32 if kind.endswith("x2") else int(kind.lstrip("usbf"))


def c_type(kind: str) -> str:
    """The type to compute in. A double holds a 16-bit float."""
    if is_float(kind):
        return "float" if kind == "f32" else "double"
    return "bool" if kind == "pred" else kind.replace("b", "u")


def storage_type(kind: str) -> str:
    return f"u{width(kind)}" if is_float(kind) else c_type(kind)


def from_bits(bits: str, kind: str) -> str:
    return f"{kind}_value({bits})" if is_float(kind) else f"({c_type(kind)}){bits}"


def to_bits(value: str, kind: str) -> str:
    return f"{kind}_bits({value})" if is_float(kind) else f"({c_type(kind)})({value})"


def literal(text: str) -> str | None:
    if re.fullmatch(r"0[fF][0-9A-Fa-f]{8}|0[dD][0-9A-Fa-f]{16}", text):
        return f"0x{text[2:]}ull"
    if re.fullmatch(r"-?(0[xX][0-9A-Fa-f]+|0[bB][01]+|\d+)U?", text):
        return f"({text.rstrip('U')}ull)"
    return None


def items(text: str) -> list[str]:
    """The parts of `a`, `{a, b}`, `(a, b)` or `a|b`."""
    return re.findall(r"[^\s,|{}()]+", text)


@dataclass
class Instruction:
    opcode: str
    modifiers: list[str]
    types: list[str]
    operands: list[str]
    symbols: ChainMap[str, str]  # The C for each name in scope.
    source_line: str = "?"
    sites: list[str] = field(default_factory=list)  # The module's table of loads and stores.

    @property
    def type(self) -> str:
        return self.types[-1]

    def has(self, *modifiers: str) -> bool:
        return any(modifier in self.modifiers for modifier in modifiers)

    def which(self, choices: str | dict[str, str], default: str | None = None) -> str:
        """The modifier that is among the choices."""
        names = choices.split() if isinstance(choices, str) else choices
        found = next((modifier for modifier in self.modifiers if modifier in names), default)
        if found is None:
            raise UnsupportedError(f"expected one of: {' '.join(names)}")
        return found

    def bits(self, text: str) -> str:
        if text.startswith("!"):
            return f"!{self.bits(text[1:])}"
        if found := self.symbols.get(text) or literal(text):
            return found
        raise UnsupportedError(f"unknown operand {text}")

    def read(self, position: int, kind: str | None = None) -> str:
        kind = kind or self.type
        value = from_bits(self.bits(self.operands[position]), kind)
        return f"flush_{kind}({value})" if self.has("ftz") and kind in ("f32", "f64") else value

    def sources(self, kind: str | None = None) -> list[str]:
        return [self.read(position, kind) for position in range(1, len(self.operands))]

    def assign(self, target: str, bits: str) -> str:
        return "" if target == "_" else f"{self.bits(target)} = {bits};"

    def write(self, value: str, kind: str | None = None) -> str:
        return self.assign(self.operands[0], to_bits(value, kind or self.type))

    def write_pair(self, value: str, flag: str) -> str:
        """For a result `d|p`, of which p is optional."""
        return " ".join(map(self.assign, items(self.operands[0]), (value, flag)))


# The opcode table. Each function gives the C for one instruction.

Handler = Callable[[Instruction], str]
INTEGER_OPCODES: dict[str, tuple[Handler, set[str]]] = {}
FLOAT_OPCODES: dict[str, tuple[Handler, set[str]]] = {}


def opcode(names: str, modifiers: str = "", only: str = "") -> Callable[[Handler], Handler]:
    """Enters a function for these opcodes and modifiers, for `only` "float" or "integer" types."""

    def enter(handler: Handler) -> Handler:
        for family, table in (("integer", INTEGER_OPCODES), ("float", FLOAT_OPCODES)):
            if only in ("", family):
                table.update(dict.fromkeys(names.split(), (handler, set(modifiers.split()))))
        return handler

    return enter
