"""Extended-precision integer arithmetic, which passes a carry flag between instructions (ISA 9.7.2)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import Effects, Memory

TYPES = "u32 s32 u64 s64"
WIDE = {"type=u64|s64": "4.3 sm_20"}

STARTS_CHAIN = Effects(Memory.OBSERVABLE, writes_carry=True)
CONTINUES_CHAIN = {
    "cc": Effects(Memory.OBSERVABLE, reads_carry=True, writes_carry=True),
    "": Effects(Memory.OBSERVABLE, reads_carry=True),
}

FAMILIES = (
    Family("add", "9.7.2.1", STARTS_CHAIN, Syntax(".cc.$type", "out d, a, b", "1.2", type=TYPES), needs=WIDE),
    Family("addc", "9.7.2.2", CONTINUES_CHAIN, Syntax("{.cc}.$type", "out d, a, b", "1.2", type=TYPES), needs=WIDE),
    Family("sub", "9.7.2.3", STARTS_CHAIN, Syntax(".cc.$type", "out d, a, b", "1.3", type=TYPES), needs=WIDE),
    Family("subc", "9.7.2.4", CONTINUES_CHAIN, Syntax("{.cc}.$type", "out d, a, b", "1.3", type=TYPES), needs=WIDE),
    Family(
        "mad",
        "9.7.2.5",
        STARTS_CHAIN,
        Syntax(".$mode .cc.$type", "out d, a, b, c", "3.0 sm_20", mode="hi lo", type=TYPES),
        needs=WIDE,
    ),
    Family(
        "madc",
        "9.7.2.6",
        CONTINUES_CHAIN,
        Syntax(".$mode {.cc}.$type", "out d, a, b, c", "3.0 sm_20", mode="hi lo", type=TYPES),
        needs=WIDE,
    ),
)
