"""Words that move lanes by a pattern known while tracing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.types import Type
from lanewise.lang.values import Operand, Value, coerce, constant, define


def native_lanes(element: Type) -> int:
    """How many such numbers fill one register of the target."""
    return max(1, trace.target().vector_bytes // element.size)


def iota(vector: Type) -> Value:
    """0, 1, 2, ... across the lanes."""
    return constant(vector, range(vector.lanes))


def _require_vectors(word: str, vectors: Sequence[Value]) -> None:
    if not vectors or not all(isinstance(vector, Value) and vector.lanes for vector in vectors):
        raise KernelError(f"`{word}` takes vectors, got {', '.join(map(repr, vectors)) or 'none'}")
    if len({vector.type.element for vector in vectors}) > 1:
        raise KernelError(f"`{word}` takes one element type, got {', '.join(str(vector.type) for vector in vectors)}")


def _pick(first: Value, second: str, lanes: Sequence[int]) -> Value:
    pattern = ", ".join(f"i32 {lane}" for lane in lanes)
    instruction = f"shufflevector {first.typed}, {first.type.ir} {second}, <{len(lanes)} x i32> <{pattern}>"
    return define(first.type.x(len(lanes)), instruction)


def shuffle(vector: Value, lanes: Iterable[int | None]) -> Value:
    """The listed lanes of `vector`, in that order. `None` gives a zero."""
    _require_vectors("shuffle", [vector])
    chosen = list(lanes)
    for lane in chosen:
        if lane is not None and not 0 <= lane < vector.lanes:
            raise KernelError(f"{vector.type} has no lane {lane}")
    if chosen == list(range(vector.lanes)):
        return vector
    return _pick(vector, "zeroinitializer", [vector.lanes if lane is None else lane for lane in chosen])


def extract(vector: Value, lane: int | slice | Value) -> Value:
    _require_vectors("[]", [vector])
    if isinstance(lane, slice):
        return shuffle(vector, range(vector.lanes)[lane])
    return define(vector.type.element, f"extractelement {vector.typed}, {_lane_ir(vector, lane)}")


def with_lane(vector: Value, lane: int | Value, scalar: Operand) -> Value:
    """`vector` with one lane replaced."""
    _require_vectors("with_lane", [vector])
    new = coerce(scalar, vector.type.element)
    return define(vector.type, f"insertelement {vector.typed}, {new.typed}, {_lane_ir(vector, lane)}")


def _lane_ir(vector: Value, lane: int | Value) -> str:
    if isinstance(lane, Value):
        return (lane % vector.lanes).typed
    if not -vector.lanes <= lane < vector.lanes:
        raise KernelError(f"{vector.type} has no lane {lane}")
    return f"i64 {lane % vector.lanes}"


def concat(*vectors: Value) -> Value:
    """The vectors end to end."""
    _require_vectors("concat", vectors)
    if len(vectors) == 1:
        return vectors[0]
    middle = (len(vectors) + 1) // 2
    low, high = concat(*vectors[:middle]), concat(*vectors[middle:])
    width = max(low.lanes, high.lanes)
    first, second = (_padded(half, width) for half in (low, high))
    return _pick(first, second.ir, [*range(low.lanes), *range(width, width + high.lanes)])


def _padded(vector: Value, lanes: int) -> Value:
    return shuffle(vector, [lane if lane < vector.lanes else None for lane in range(lanes)])


def split(vector: Value, parts: int) -> list[Value]:
    """`vector` cut into equal parts."""
    size = _part_lanes("split", vector, parts)
    return [vector[start : start + size] for start in range(0, vector.lanes, size)]


def interleave(*vectors: Value) -> Value:
    """a0, b0, c0, a1, b1, c1, ... from a, b, c."""
    _require_vectors("interleave", vectors)
    lanes = vectors[0].lanes
    joined = concat(*(coerce(vector, vectors[0].type) for vector in vectors))
    return shuffle(joined, [part * lanes + lane for lane in range(lanes) for part in range(len(vectors))])


def deinterleave(vector: Value, parts: int) -> list[Value]:
    """The inverse of `interleave`."""
    _part_lanes("deinterleave", vector, parts)
    return [vector[first::parts] for first in range(parts)]


def _part_lanes(word: str, vector: Value, parts: int) -> int:
    _require_vectors(word, [vector])
    if parts < 1 or vector.lanes % parts:
        raise KernelError(f"`{word}` cannot cut {vector.type} into {parts} equal parts")
    return vector.lanes // parts


def transpose(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square of vectors, whose side is a power of two."""
    _require_vectors("transpose", rows)
    side = len(rows)
    if side & (side - 1) or any(row.lanes != side for row in rows):
        raise KernelError(f"`transpose` takes 2**k vectors of 2**k lanes, got {side} of {rows[0].type}")
    result, block = list(rows), side // 2
    while block:
        # Swap the off-diagonal blocks of every square of side 2 * block.
        upper = [side + lane - block if lane & block else lane for lane in range(side)]
        lower = [side + lane if lane & block else lane + block for lane in range(side)]
        for top in (row for row in range(side) if not row & block):
            first, second = result[top], result[top + block]
            result[top], result[top + block] = _pick(first, second.ir, upper), _pick(first, second.ir, lower)
        block //= 2
    return result


def by_register(instruction: Callable[..., Value], *vectors: Value) -> Value:
    """Apply an instruction that exists for whole registers to vectors of one size in bytes, whatever that is."""
    size = vectors[0].type.size
    register = min(trace.target().vector_bytes, max(16, 1 << (size - 1).bit_length()))
    count = -(-size // register)
    padded = [_padded(vector, vector.lanes * count * register // size) for vector in vectors]
    result = concat(*(instruction(*pieces) for pieces in zip(*(split(whole, count) for whole in padded), strict=True)))
    return result[: result.lanes * size // (count * register)]
