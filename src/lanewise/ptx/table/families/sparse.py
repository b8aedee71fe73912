"""Structured sparsity in registers (ISA 9.7.10.31 and 9.7.10.32)."""

import math

from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import PURE

REPEATS = "x1 x2 x4 x8 x16 x32 x64"


def _sizes(fields: Fields) -> tuple[int, int, int]:
    return int(fields["element"][1:]), int(fields["index"][1:]), int(fields["num"][1:])


def _compress(fields: Fields) -> str:
    element, index, repeats = _sizes(fields)
    metadata = math.ceil(repeats * index / element)
    return f"out metadata:b32*{metadata}, out compressed:b32*{repeats}, dense:b32*{2 * repeats}, descriptor:b32"


def _decompress(fields: Fields) -> str:
    element, index, repeats = _sizes(fields)
    kept, of = map(int, fields["factor"].removeprefix("sp::").split(":"))
    dense, metadata, compressed = (
        math.ceil(bits * repeats / 32) for bits in (of * element, kept * index, kept * element)
    )
    return f"out dense:b32*{dense}, metadata:b32*{metadata}, compressed:b32*{compressed}"


FAMILIES = (
    Family(
        "spcompress",
        "9.7.10.31",
        PURE,
        Syntax(".$element.$index.$factor.$num", _compress, "9.4 sm_107a"),
        element="b8 b16",
        index="b2 b4",
        factor="sp::2:4",
        num=REPEATS,
    ),
    Family(
        "spdecompress",
        "9.7.10.32",
        PURE,
        Syntax(".$element.$index.$factor.$num", _decompress, "9.4 sm_107a"),
        never=[
            # The kept elements of a group fit one register, and an index reaches the whole group.
            "element=b16 factor=sp::4:8|sp::4:16",
            "index=b2 factor!=sp::1:2|sp::1:4|sp::2:4",
            # The result has from 1 to 128 registers.
            "element=b8 factor=sp::1:2 num=x1",
            "element=b8 factor=sp::1:16|sp::2:16|sp::4:16 num=x64",
            "element=b16 factor=sp::1:8|sp::2:8 num=x64",
            "element=b16 factor=sp::1:16|sp::2:16 num=x32|x64",
        ],
        element="b8 b16",
        index="b2 b4",
        factor="sp::1:2 sp::1:4 sp::1:8 sp::1:16 sp::2:4 sp::2:8 sp::2:16 sp::4:8 sp::4:16",
        num=REPEATS,
    ),
)
