"""Barriers and a warp's instructions, whose last operand is the mask of its members."""

from .instruction import Instruction, opcode

COLLECTIVES = {"bar", "barrier", "shfl", "vote", "match", "redux"}


def collective(op: Instruction, kind: str, *values: str) -> str:
    arguments = [kind.upper(), op.read(-1, "u32"), *values, "0", "0", "0"][:5]
    return f"u32 result = warp_collective({', '.join(arguments)});"


@opcode("bar barrier", "cta warp sync arrive red aligned popc and or")
def barrier(op: Instruction) -> str:
    if op.has("warp"):
        return collective(op, "warp_sync")
    numbers = op.operands[1:-1] if op.has("red") else op.operands
    which = ", ".join([*map(op.bits, numbers), "0"][:2])
    if not op.has("red"):
        return f"barrier_arrive({which}, 0, {int(op.has('sync'))});"
    vote = "!" * op.has("and") + op.read(-1, "pred")
    return op.write(f"{'!' * op.has('and')}barrier_arrive({which}, {vote}, 1)")


@opcode("shfl", "sync up down bfly idx")
def shuffle(op: Instruction) -> str:
    code = collective(op, f"shuffle_{op.which('up down bfly idx')}", *op.sources()[:3])
    return f"{code} {op.write_pair('result', 'thread->flag')}"


@opcode("vote", "sync ballot any all uni")
def vote(op: Instruction) -> str:
    everyone = "result == thread->members"
    answers = {
        "ballot": "result",
        "any": "result",
        "all": everyone,
        "uni": f"!result || {everyone}",
    }
    return f"{collective(op, 'ballot', op.read(1, 'pred'))} {op.write(answers[op.which(answers)])}"


@opcode("match", "sync any all")
def match_lanes(op: Instruction) -> str:
    code = collective(op, "match", op.read(1))
    if op.has("any"):
        return f"{code} {op.write('result', 'u32')}"
    same = "result == thread->members"
    return f"{code} {op.write_pair(f'{same} ? result : 0', same)}"


@opcode("redux", "sync add min max and or xor")
def reduce_lanes(op: Instruction) -> str:
    kind = f"reduce_{op.which('add min max and or xor')}"
    return f"{collective(op, kind, op.read(1))} {op.write('result')}"


@opcode("activemask")
def active_mask(op: Instruction) -> str:
    return op.write("active_mask(__LINE__)")
