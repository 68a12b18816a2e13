"""Moves and comparisons."""

from .instruction import Instruction, c_type, is_float, items, opcode, width


@opcode("mov")
def move(op: Instruction) -> str:
    targets, parts = map(items, op.operands)
    if len(targets) == len(parts) == 1:
        return op.assign(targets[0], op.bits(parts[0]))
    size = width(op.type) // max(len(targets), len(parts))
    if len(parts) > 1:
        pieces = (f"(u64)(u{size}){op.bits(part)} << {i * size}" for i, part in enumerate(parts))
        return op.assign(targets[0], " | ".join(pieces))
    moves = (op.assign(name, f"(u{size})(whole >> {i * size})") for i, name in enumerate(targets))
    return f"u64 whole = {op.bits(parts[0])}; {' '.join(moves)}"


@opcode("selp")
def select(op: Instruction) -> str:
    target, if_true, if_false, test = op.operands
    return op.assign(target, f"{op.bits(test)} ? {op.bits(if_true)} : {op.bits(if_false)}")


# Those that end in u also hold where either side is NaN.
COMPARISONS = {
    **{"eq": "a == b", "ne": "a < b || a > b", "num": "a == a && b == b"},
    **{"lt": "a < b", "le": "a <= b", "gt": "a > b", "ge": "a >= b"},
    **{"lo": "a < b", "ls": "a <= b", "hi": "a > b", "hs": "a >= b"},
    **{"equ": "!(a < b || a > b)", "neu": "a != b", "nan": "a != a || b != b"},
    **{"ltu": "!(a >= b)", "leu": "!(a > b)", "gtu": "!(a <= b)", "geu": "!(a < b)"},
}
LOGIC = {"and": "&", "or": "|", "xor": "^"}


@opcode("setp set", f"ftz {' '.join([*COMPARISONS, *LOGIC])}")
def compare(op: Instruction) -> str:
    test = COMPARISONS[op.which(COMPARISONS)]
    code = f"{c_type(op.type)} a = {op.read(1)}, b = {op.read(2)}; bool holds = {test}; "
    joined = ""
    if op.has(*LOGIC):
        code += f"bool c = {op.read(3, 'pred')}; "
        joined = f" {LOGIC[op.which(LOGIC)]} c"
    if op.opcode == "setp":
        return code + op.write_pair(f"holds{joined}", f"(!holds){joined}")
    kind = op.types[0]
    return code + op.write(f"(holds{joined}) ? {1 if is_float(kind) else -1} : 0", kind)


FLOAT_CLASSES = {
    "finite": "isfinite",
    "infinite": "isinf",
    "number": "!isnan",
    "notanumber": "isnan",
}


@opcode("testp", " ".join(FLOAT_CLASSES))
def classify(op: Instruction) -> str:
    return op.write(f"{FLOAT_CLASSES[op.which(FLOAT_CLASSES)]}({op.read(1)})", "pred")
