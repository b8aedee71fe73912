"""Matrix products of one warp, with every operand in registers: dense, sparse and block-scaled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from lanewise import lang
from lanewise.contract.errors import KernelError
from lanewise.ptx import table
from lanewise.ptx.calls.instruction import op
from lanewise.ptx.hardware import warp
from lanewise.ptx.hardware.fragments import (
    Position,
    accumulator_positions,
    checked_fragment,
    fragment_type,
    operand_positions,
)
from lanewise.ptx.hardware.spelling import Element, Number, check_presence, choose, joined, spelt, type_name
from lanewise.ptx.table.families.fragments import dimensions

__all__ = ["Mma"]

_BYTE_SIZED_KINDS = ("e2m1", "e2m3", "e3m2")


class Mma:
    """`d = a @ b + c`, where `a` is m x k and `b` is k x n. The whole warp calls it.

        product = ptx.mma.Mma("m16n8k16", lang.f16, lang.f16, lang.f32)
        d = product(a, b, product.zeros())

    Each thread passes its fragments as vectors of the types `a_type`, `b_type` and `accumulator_type`.
    With `sparse`, `a` holds only the kept half of each row, in ascending order. `scale` is the type of block scales
    ("ue8m0" or "ue4m3"), and `scale_block` the number of elements along K that share one. `saturate` is for integers.
    """

    def __init__(
        self,
        shape: str,
        a: Element,
        b: Element,
        accumulator: Element,
        *,
        sparse: bool = False,
        scale: Literal["ue8m0", "ue4m3"] | None = None,
        scale_block: Literal[16, 32] = 32,
        saturate: bool = False,
        bitwise: Literal["and", "xor"] | None = None,
    ) -> None:
        choose("ptx.mma.Mma", "scale_block", scale_block, (16, 32))
        self._elements = a, b, total = type_name(a), type_name(b), type_name(accumulator)
        if scale:
            kind = _scaled_kind(shape, sparse, scale_block)
        else:
            kind = "kind::f8f6f4" if a in _BYTE_SIZED_KINDS or b in _BYTE_SIZED_KINDS else ""
        self.spelling = spelt(
            *("mma", sparse and "sp::ordered_metadata", "sync.aligned", str(shape), "row.col", kind),
            *(saturate and "satfinite", total, a, b, total, scale, bitwise, bitwise and "popc"),
        )
        self._form = table.resolve(self.spelling)[0]
        self.m, self.n, self.k = dimensions(self._form.fields)
        self.a_type, self.b_type, self.accumulator_type = map(fragment_type, self._form.inputs, self._elements)

    def zeros(self) -> lang.Value:
        return self.accumulator_type(0)

    def __call__(
        self,
        a: lang.Value,
        b: lang.Value,
        c: lang.Value,
        *,
        metadata: lang.Value | None = None,
        selector: int = 0,
        a_scale: lang.Value | None = None,
        b_scale: lang.Value | None = None,
        a_select: Sequence[Number] = (0, 0),
        b_select: Sequence[Number] = (0, 0),
    ) -> lang.Value:
        """`metadata` and `selector` are for a sparse product. Each `select` is the byte and thread of the scales."""
        types = self.a_type, self.b_type, self.accumulator_type
        inputs: list[object] = [
            checked_fragment(self.spelling, *each) for each in zip("abc", (a, b, c), types, strict=True)
        ]
        for modifier, option, given, select_option, select in (
            ("sparse", "metadata", metadata, "selector", selector),
            ("block_scale", "a_scale", a_scale, "a_select", a_select),
            ("block_scale", "b_scale", b_scale, "b_select", b_select),
        ):
            check_presence(self.spelling, option, given, is_needed=modifier in self._form.fields)
            if given is not None:
                inputs += [given, select]
            else:
                for number in select if isinstance(select, Sequence) else [select]:
                    choose(self.spelling, select_option, number, (0,))
        return joined(op(self.spelling)(*inputs), self.accumulator_type.element)

    def positions(self, matrix: Literal["a", "b", "c"]) -> list[Position]:
        """The (row, column) of each element in this thread's fragment of a matrix. `a` and `b` only if dense."""
        is_plain = "sparse" not in self._form.fields and "mxf4" not in self.spelling
        choose(self.spelling, "matrix", matrix, ("a", "b", "c") if is_plain else ("c",))
        if (self.m, self.k, self._elements[0]) == (8, 4, "f16"):
            raise KernelError("it runs four products, whose layout is not described here", operation=self.spelling)
        if matrix == "c":
            return accumulator_positions(warp.lane(), self.m, self.n)
        if matrix == "a":
            return operand_positions(warp.lane(), self.m, self.k, self._elements[0])
        return [(k, n) for n, k in operand_positions(warp.lane(), self.n, self.k, self._elements[1])]

    def __repr__(self) -> str:
        return f"<Mma {self.spelling}>"


def _scaled_kind(shape: str, sparse: bool, block: int) -> str:
    if shape == ("m16n8k64" if sparse else "m16n8k32"):
        choose("ptx.mma.Mma", "scale_block", block, (32,))
        return "kind::mxf8f6f4.block_scale.scale_vec::1X"
    return "kind::mxf4nvf4.block_scale.scale_vec::4X" if block == 16 else "kind::mxf4.block_scale.scale_vec::2X"
