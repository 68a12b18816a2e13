"""Branches and calls."""

from .instruction import Instruction, UnsupportedError, items, opcode


@opcode("bra", "uni")
def branch(op: Instruction) -> str:
    return f"goto {op.operands[0]};"


@opcode("brx", "idx uni")
def indexed_branch(op: Instruction) -> str:
    labels = items(op.symbols[op.operands[1]])
    cases = " ".join(f"case {number}: goto {label};" for number, label in enumerate(labels))
    return f'switch ({op.read(0, "u32")}) {{ {cases} }} fault("branch index out of range");'


@opcode("ret exit trap", "uni")
def leave(op: Instruction) -> str:
    return {"ret": "return;", "exit": "thread_exit();", "trap": 'fault("trap");'}[op.opcode]


@opcode("call", "uni")
def call(op: Instruction) -> str:
    names = [text for text in op.operands if not text.startswith("(")]
    if len(names) != 1 or f"{names[0]}()" not in op.symbols:
        raise UnsupportedError("only direct calls within the file, printf and assert are known")
    slots = [slot for text in op.operands if text.startswith("(") for slot in items(text)]
    arguments = ", ".join(f"(void *){op.bits(slot)}" for slot in slots)
    return f"call_function({op.symbols[f'{names[0]}()']}, (void *[]){{{arguments}}});"
