"""Operations that keep lanes within their 16-byte block, which is the cheap way to move them on x86."""

from __future__ import annotations

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.library.fixed_point import narrow_saturating
from lanewise.lang.library.shuffles import concat
from lanewise.lang.values import Type, Value, coerce, i16, i32, integer_type, intrinsic, require, shuffle, u8, u16

_X86_PACKS = {
    (i32, i16): ("sse2.packssdw.128", "avx2.packssdw", "avx512.packssdw.512"),
    (i32, u16): ("sse41.packusdw", "avx2.packusdw", "avx512.packusdw.512"),
    (i16, u8): ("sse2.packuswb.128", "avx2.packuswb", "avx512.packuswb.512"),
}


def _lanes_of_block(operation: str, vector: Value) -> int:
    if not isinstance(vector, Value) or not vector.lanes or vector.type.size % 16 or not 8 <= vector.type.bits <= 64:
        raise KernelError(
            f"`{operation}` takes vectors of 16, 32, 48, ... bytes, got {getattr(vector, 'type', vector)}"
        )
    lanes: int = 128 // vector.type.bits
    return lanes


def interleave_blocks(a: Value, b: Value) -> tuple[Value, Value]:
    """a0, b0, a1, b1, ... from the lower half of each block, and the same from the upper half."""
    block = _lanes_of_block("interleave_blocks", a)
    both = concat(a, coerce(b, a.type))
    starts = range(0, a.lanes, block)
    lower = [start + k + operand for start in starts for k in range(block // 2) for operand in (0, a.lanes)]
    return shuffle(both, lower), shuffle(both, [lane + block // 2 for lane in lower])


def widen_blocks(vector: Value) -> tuple[Value, Value]:
    """The lower and the upper half of each block of unsigned integers, as signed ones twice as wide."""
    require(vector, "widen_blocks", "unsigned")
    wide = integer_type(2 * vector.type.bits, signed=True)
    lower, upper = interleave_blocks(vector, vector.type(0))
    return lower.view(wide), upper.view(wide)


def narrow_blocks(lower: Value, upper: Value, element: Type) -> Value:
    """The inverse of `widen_blocks`, with each integer saturated to the range of `element`, which is half as wide."""
    block = _lanes_of_block("narrow_blocks", lower)
    upper = coerce(upper, lower.type)
    target = trace.target()
    if 2 * element.bits != lower.type.bits:
        raise KernelError(f"`narrow_blocks` goes to integers half as wide, got {lower.type} to {element}")
    names = _X86_PACKS.get((lower.type.element, element))
    if names and target.family == "x86" and lower.type.size == target.vector_bytes:
        return intrinsic(f"x86.{names[target.vector_bytes // 32]}", element.x(2 * lower.lanes), lower, upper)
    starts = [half + start for start in range(0, lower.lanes, block) for half in (0, lower.lanes)]
    order = [start + lane for start in starts for lane in range(block)]
    return narrow_saturating(shuffle(concat(lower, upper), order), element)
