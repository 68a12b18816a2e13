"""Floating-point arithmetic, and conversions."""

from collections import ChainMap

from .instruction import (
    Handler,
    Instruction,
    UnsupportedError,
    c_type,
    is_float,
    opcode,
    to_bits,
    width,
)

ROUNDINGS = {"rn": "", "rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
INTEGER_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
FLOAT_FORMULAS = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "div": "a / b",
    "fma": "FMA(a, b, c)",
    "mad": "FMA(a, b, c)",
    "min": "float_min(a, b)",
    "max": "float_max(a, b)",
    "rcp": "1 / a",
    "sqrt": "sqrt(a)",
    "rsqrt": "1 / sqrt(a)",
    "sin": "sin(a)",
    "cos": "cos(a)",
    "tanh": "tanh(a)",
    "ex2": "exp2(a)",
    "lg2": "log2(a)",
}


def float_result(op: Instruction, formula: str, kind: str) -> str:
    """Writes a formula of the sources a, b and c, with the rounding, .ftz and .sat asked for."""
    if op.has("ftz") and kind in ("f32", "f64"):
        formula = f"flush_{kind}({formula})"
    if op.has("sat"):
        formula = f"fmin(fmax({formula}, 0), 1)"
    values = ", ".join(map("{} = {}".format, "abc", op.sources()))
    if not (mode := ROUNDINGS[op.which(ROUNDINGS, "rn")]):
        return f"{c_type(op.type)} {values}; {op.write(formula, kind)}"
    # `volatile` keeps the arithmetic between the two changes of mode.
    return (
        f"volatile {c_type(op.type)} {values}; fesetround({mode}); "
        f"volatile u64 result = {to_bits(formula, kind)}; fesetround(FE_TONEAREST); "
        f"{op.assign(op.operands[0], 'result')}"
    )


@opcode(" ".join(FLOAT_FORMULAS), f"{' '.join(ROUNDINGS)} approx full ftz sat NaN", only="float")
def float_arithmetic(op: Instruction) -> str:
    formula = FLOAT_FORMULAS[op.opcode]
    if op.has("NaN"):
        formula = f"a != a || b != b ? NAN : {formula}"
    return float_result(op, f"gpu_nan({formula})" if op.type == "f32" else formula, op.type)


@opcode("abs neg copysign", "ftz", only="float")
def float_sign(op: Instruction) -> str:
    formula = {"abs": "fabs(a)", "neg": "-a", "copysign": "copysign(b, a)"}[op.opcode]
    return float_result(op, formula, op.type)


@opcode("cvt", f"{' '.join([*ROUNDINGS, *INTEGER_ROUNDINGS])} ftz sat")
def convert(op: Instruction) -> str:
    target, source = op.types
    rounder = INTEGER_ROUNDINGS.get(op.which(INTEGER_ROUNDINGS, ""), "")
    if target.endswith("x2"):
        half = target.removesuffix("x2")
        return float_result(op, f"(u32){half}_bits(a) << 16 | {half}_bits(b)", "u32")
    if is_float(target):
        return float_result(op, f"{rounder}(a)", target)
    size, signed = width(target), int(target[0] == "s")
    if is_float(source):
        nan = f"1ull << {size - 1}" if source == "f64" or size == 64 else "0"
        return op.write(
            f"float_to_integer({rounder}({op.read(1)}), {size}, {signed}, {nan})", target
        )
    value = op.read(1)
    return op.write(f"saturate({value}, {size}, {signed})" if op.has("sat") else value, target)


def by_halves(op: Instruction, handler: Handler) -> str:
    """Arithmetic on a pair of 16-bit floats, as two instructions."""
    if handler not in (float_arithmetic, float_sign):
        raise UnsupportedError("unknown for pairs of halves")
    code, sources = "u64 low, high;", op.operands[1:]
    for target, bit in (("low", 0), ("high", 16)):
        symbols = ChainMap(
            {"_d": target}, {text: f"({op.bits(text)} >> {bit})" for text in sources}
        )
        half = Instruction(op.opcode, op.modifiers, [op.type[:-2]], ["_d", *sources], symbols)
        code += f" {{ {handler(half)} }}"
    return f"{code} {op.assign(op.operands[0], 'high << 16 | low')}"
