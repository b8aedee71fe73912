"""Operations that move lanes by a pattern known while tracing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.library.arithmetic import ceil_div
from lanewise.lang.values import Type, Value, coerce, constant, pick_lanes, require_vectors, shuffle


def native_lanes(element: Type) -> int:
    """How many such numbers fill one register of the target."""
    return max(1, trace.target().vector_bytes // element.size)


def iota(vector: Type) -> Value:
    """0, 1, 2, ... across the lanes."""
    return constant(vector, range(vector.lanes))


def concat(*vectors: Value) -> Value:
    """The vectors end to end."""
    require_vectors("concat", vectors)
    if len(vectors) == 1:
        return vectors[0]
    middle = (len(vectors) + 1) // 2
    low, high = concat(*vectors[:middle]), concat(*vectors[middle:])
    width = max(low.lanes, high.lanes)
    first, second = (_padded(half, width) for half in (low, high))
    return pick_lanes(first, second.ir, [*range(low.lanes), *range(width, width + high.lanes)])


def _padded(vector: Value, lanes: int) -> Value:
    return shuffle(vector, [lane if lane < vector.lanes else None for lane in range(lanes)])


def split(vector: Value, parts: int) -> list[Value]:
    """`vector` cut into equal parts."""
    size = _part_lanes("split", vector, parts)
    return [vector[start : start + size] for start in range(0, vector.lanes, size)]


def interleave(*vectors: Value) -> Value:
    """a0, b0, c0, a1, b1, c1, ... from a, b, c."""
    require_vectors("interleave", vectors)
    lanes = vectors[0].lanes
    vectors = tuple(coerce(vector, vectors[0].type) for vector in vectors)
    registers, rest = divmod(vectors[0].type.size, trace.target().vector_bytes)
    if len(vectors) == 3 and trace.target().name == "avx2" and vectors[0].type.bits >= 16 and not rest:
        # LLVM's own shuffle is a third longer.
        return concat(*map(_interleaved_triple, *(split(vector, registers) for vector in vectors)))
    return shuffle(concat(*vectors), [part * lanes + lane for lane in range(lanes) for part in range(len(vectors))])


def _interleaved_triple(*registers: Value) -> Value:
    """Each register is permuted once, since a lane of the three results takes from each of them once.

    a0 a3 a2 a1        a0 b0 c0 a1
    b1 b0 b3 b2   ->   b1 c1 a2 b2
    c2 c1 c0 c3        c2 a3 b3 c3
    """
    lanes = registers[0].lanes
    order = sorted(range(lanes), key=lambda lane: 3 * lane % lanes)
    patterns = [[order[(lane - part) % lanes] for lane in range(lanes)] for part in range(3)]
    a, b, c = map(shuffle, registers, patterns)
    results = []
    for first in range(0, 3 * lanes, lanes):
        takes = [[lane + lanes * ((first + lane) % 3 == part) for lane in range(lanes)] for part in (1, 2)]
        results.append(pick_lanes(pick_lanes(a, b.ir, takes[0]), c.ir, takes[1]))
    return concat(*results)


def deinterleave(vector: Value, parts: int) -> list[Value]:
    """The inverse of `interleave`."""
    _part_lanes("deinterleave", vector, parts)
    return [vector[first::parts] for first in range(parts)]


def _part_lanes(operation: str, vector: Value, parts: int) -> int:
    require_vectors(operation, [vector])
    if parts < 1 or vector.lanes % parts:
        raise KernelError(f"`{operation}` cannot cut {vector.type} into {parts} equal parts")
    return vector.lanes // parts


def transpose(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square of vectors, whose side is a power of two."""
    require_vectors("transpose", rows)
    side = len(rows)
    if side & (side - 1) or any(row.lanes != side for row in rows):
        raise KernelError(f"`transpose` takes 2**k vectors of 2**k lanes, got {side} of {rows[0].type}")
    result = list(rows)
    block = side // 2
    while block:
        # Swap the off-diagonal blocks of every square of side 2 * block.
        upper = [side + lane - block if lane & block else lane for lane in range(side)]
        lower = [side + lane if lane & block else lane + block for lane in range(side)]
        for top in (row for row in range(side) if not row & block):
            first, second = result[top], result[top + block]
            result[top], result[top + block] = pick_lanes(first, second.ir, upper), pick_lanes(first, second.ir, lower)
        block //= 2
    return result


def by_register(instruction: Callable[..., Value], *vectors: Value) -> Value:
    """Apply an instruction that exists for whole registers to vectors of one size in bytes, whatever that is."""
    size = vectors[0].type.size
    register = min(trace.target().vector_bytes, max(16, 1 << (size - 1).bit_length()))
    count = ceil_div(size, register)
    padded = [_padded(vector, vector.lanes * count * register // size) for vector in vectors]
    registers = [split(whole, count) for whole in padded]
    result = concat(*(instruction(*operands) for operands in zip(*registers, strict=True)))
    return result[: result.lanes * size // (count * register)]
