"""Loads, stores and atomics. Every store is seen at once, so orders matter only to races.c."""

from .instruction import Instruction, c_type, from_bits, items, opcode, storage_type, to_bits, width

SPACES = "global shared local const param"
ORDERS = "weak volatile relaxed acquire release acq_rel sc cta gpu sys gl"
HINTS = "nc ca cg cs lu cv wb wt L1 L2 L1::evict_first L1::evict_last L1::no_allocate L2::128B"
POLLING = ("volatile", "relaxed", "acquire", "cv")


def pointer(op: Instruction, position: int, count: int = 1) -> str:
    """Declares `at`, the checked address of `count` items."""
    base, _, offset = op.operands[position].strip("[]").replace(" ", "").partition("+")
    address = f"{op.bits(base)} + {op.bits(offset or '0')}"
    if (space := op.which(SPACES, "generic")) != "param":
        flags = {
            "WRITES": op.opcode not in ("ld", "ldu"),
            "ATOMIC": op.opcode in ("atom", "red") or op.has(*POLLING, "release"),
            "ACQUIRES": op.has("acquire", "acq_rel"),
            "RELEASES": op.has("release", "acq_rel"),
        }
        kind = " | ".join(name for name, holds in flags.items() if holds) or "0"
        address = f"{space}_address({address}, sites + {len(op.sites)})"
        op.sites.append(f'{{"{op.source_line}", {count * width(op.type) // 8}, {kind}}},')
    return f"{storage_type(op.type)} *at = (void *)({address});"


@opcode("ld ldu", f"{SPACES} {ORDERS} {HINTS} v2 v4")
def load(op: Instruction) -> str:
    targets = items(op.operands[0])
    loads = " ".join(op.assign(target, f"at[{i}]") for i, target in enumerate(targets))
    return f"{'thread_poll(); ' * op.has(*POLLING)}{pointer(op, 1, len(targets))} {loads}"


@opcode("st", f"{SPACES} {ORDERS} {HINTS} v2 v4")
def store(op: Instruction) -> str:
    values = items(op.operands[1])
    stores = " ".join(f"at[{i}] = {op.bits(value)};" for i, value in enumerate(values))
    private = op.has("local", "param")
    return f"{'' if private else 'before_store(); '}{pointer(op, 0, len(values))} {stores}"


ATOMICS = {
    "add": "old + b",
    "min": "old < b ? old : b",
    "max": "old > b ? old : b",
    "and": "old & b",
    "or": "old | b",
    "xor": "old ^ b",
    "inc": "old >= b ? 0 : old + 1",
    "dec": "old == 0 || old > b ? b : old - 1",
    "exch": "b",
    "cas": "old == b ? c : old",
}


@opcode("atom red", f"global shared noftz {ORDERS} {' '.join(ATOMICS)}")
def atomic(op: Instruction) -> str:
    place = int(op.opcode == "atom")  # `red` has no result.
    update = ATOMICS[op.which(ATOMICS)]
    if op.type == "f32" and op.has("add") and not op.has("shared"):
        update = "flush_f32(flush_f32(old) + flush_f32(b))"
    values = [f"old = {from_bits('*at', op.type)}"]
    values += map("{} = {}".format, "bc", map(op.read, range(place + 1, len(op.operands))))
    # CUB's histogram makes millions of additions to shared memory between two barriers.
    may_wait = not (op.has("add") and op.has("shared"))
    return (
        f"before_atomic({int(may_wait)}); {pointer(op, place)} "
        f"{c_type(op.type)} {', '.join(values)}; "
        f"*at = {to_bits(update, op.type)}; {op.write('old') if place else ''}"
    )


@opcode("membar fence", ORDERS)
def fence(op: Instruction) -> str:
    return "" if op.has("cta") else "note_fence();"


@opcode("prefetch", f"global local {HINTS}")
def prefetch(op: Instruction) -> str:
    return ""


@opcode("nanosleep")
def sleep(op: Instruction) -> str:
    return "thread_poll();"


@opcode("cvta", f"to {SPACES}")
def convert_address(op: Instruction) -> str:
    """A shared address is an offset. Any other is the host's own."""
    shift = f" {'-' if op.has('to') else '+'} (u64)shared_memory" if op.has("shared") else ""
    return op.write(op.read(1) + shift)


@opcode("isspacep", "global shared local")
def is_in_space(op: Instruction) -> str:
    return op.write(f"is_{op.which(SPACES)}({op.read(1, 'u64')})", "pred")
