"""Integer arithmetic and bit fields."""

from .instruction import Instruction, c_type, opcode, width

INTEGER_FORMULAS = {
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
    "neg": "-a",
    "abs": "a < 0 ? -a : a",
    "min": "a < b ? a : b",
    "max": "a > b ? a : b",
    "cnot": "!a",
    "sad": "c + (a < b ? b - a : a - b)",
    "fns": "find_set_bit(a, b, c)",
    # A GPU does not trap on these.
    "div": "b == 0 ? JUNK : b < 0 && b == -1 ? -a : a / b",
    "rem": "b == 0 ? JUNK : b < 0 && b == -1 ? 0 : a % b",
}


@opcode(" ".join(INTEGER_FORMULAS), only="integer")
def integer_arithmetic(op: Instruction) -> str:
    values = ", ".join(map("{} = {}".format, "abc", op.sources()))
    return f"{c_type(op.type)} {values}; {op.write(INTEGER_FORMULAS[op.opcode])}"


@opcode("not")
def invert(op: Instruction) -> str:
    return op.write(("!" if op.type == "pred" else "~") + op.read(1))


def carried_sum(op: Instruction, left: str, right: str, subtract: bool = False) -> str:
    """After a subtraction the flag means "no borrow", as nvcc's 128-bit division assumes."""
    size, sign = width(op.type), "-" if subtract else "+"
    rest = f"{sign} (u{size})({right})"
    if op.opcode.endswith("c"):
        rest += " - !carry" if subtract else " + carry"
    if not op.has("cc"):
        return op.write(f"(u{size})({left}) {rest}")
    flag = f"{'!' * subtract}(sum >> {size} & 1)"
    return f"u128 sum = (u128)(u{size})({left}) {rest}; carry = {flag}; {op.write('sum')}"


@opcode("add addc sub subc", "cc", only="integer")
def add(op: Instruction) -> str:
    return carried_sum(op, op.read(1), op.read(2), subtract=op.opcode.startswith("sub"))


@opcode("mul mad madc", "lo hi wide cc", only="integer")
def multiply(op: Instruction) -> str:
    size = width(op.type)
    wide = f"{op.type[0]}{2 * size}"
    product = f"({op.type if op.has('lo') else wide}){op.read(1)} * {op.read(2)}"
    if op.has("wide"):
        return op.write(product if op.opcode == "mul" else f"{product} + {op.read(3, wide)}", wide)
    if op.has("hi"):
        product += f" >> {size}"
    return op.write(product) if op.opcode == "mul" else carried_sum(op, product, op.read(3))


@opcode("dp4a")
def dot_product(op: Instruction) -> str:
    a, b, c = op.sources("u32")
    left, right = (f"{kind[0]}8" for kind in op.types)
    terms = (f"({left})({a} >> {bit}) * ({right})({b} >> {bit})" for bit in range(0, 32, 8))
    return op.write(" + ".join([c, *terms]))


@opcode("shl shr")
def shift(op: Instruction) -> str:
    value, count, size = op.read(1), op.read(2, "u32"), width(op.type)
    if op.opcode == "shl":
        return op.write(f"{count} < {size} ? (u64){value} << {count} : 0")
    beyond = f"{value} >> {size - 1}" if op.type[0] == "s" else "0"
    return op.write(f"{count} < {size} ? {value} >> {count} : {beyond}")


def limited(op: Instruction, count: str) -> str:
    return f"({count} & 31)" if op.has("wrap") else f"({count} < 32 ? {count} : 32)"


@opcode("shf", "l r wrap clamp")
def funnel_shift(op: Instruction) -> str:
    low, high, count = op.sources()
    both, count = f"((u64){high} << 32 | {low})", limited(op, count)
    return op.write(f"{both} << {count} >> 32" if op.has("l") else f"{both} >> {count}")


@opcode("bmsk", "wrap clamp")
def bit_mask(op: Instruction) -> str:
    first, count = (limited(op, source) for source in op.sources())
    return op.write(f"((1ull << {count}) - 1) << {first}")


@opcode("popc")
def count_ones(op: Instruction) -> str:
    return op.write(f"__builtin_popcountll({op.read(1)})", "u32")


@opcode("clz")
def count_leading_zeros(op: Instruction) -> str:
    return op.write(f"{width(op.type) - 1} - highest_bit({op.read(1)})", "u32")


@opcode("bfind", "shiftamt")
def find_bit(op: Instruction) -> str:
    value = op.read(1)
    found = f"top < 0 ? top : {width(op.type) - 1} - top" if op.has("shiftamt") else "top"
    return f"int top = highest_bit({value} < 0 ? ~{value} : {value}); {op.write(found, 'u32')}"


@opcode("brev")
def reverse(op: Instruction) -> str:
    return op.write(f"reverse_bits({op.read(1)}) >> {64 - width(op.type)}")


@opcode("bfe")
def extract_field(op: Instruction) -> str:
    place, signed = f"{op.read(2, 'u8')}, {op.read(3, 'u8')}", int(op.type[0] == "s")
    return op.write(f"extract_bits({op.read(1)}, {place}, {signed})")


@opcode("bfi")
def insert_field(op: Instruction) -> str:
    place = f"{op.read(3, 'u8')}, {op.read(4, 'u8')}"
    return op.write(f"insert_bits({op.read(1)}, {op.read(2)}, {place})")


@opcode("prmt lop3")
def by_table(op: Instruction) -> str:
    function = {"prmt": "permute_bytes", "lop3": "truth_table"}[op.opcode]
    return op.write(f"{function}({', '.join(op.sources())})")
