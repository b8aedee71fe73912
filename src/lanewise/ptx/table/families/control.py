"""Control flow, the stack and the miscellaneous instructions (ISA 9.7.14, 9.7.19 and 9.7.21)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS, COLLECTIVE, COLLECTIVE_CLOBBERS, OBSERVABLE, Tier

STACK = "7.3 sm_52"
ALIGNMENTS = "|".join(str(2**power) for power in range(24))
INDIRECT = "2.1 sm_20"

FAMILIES = (
    Family("bra", "9.7.14.3", OBSERVABLE, Syntax("{.uni}", "target:label"), tier=Tier.LANGUAGE),
    Family(
        "brx.idx", "9.7.14.4", OBSERVABLE, Syntax("{.uni}", "index:u32, targets:label", "6.0 sm_30"), tier=Tier.LANGUAGE
    ),
    Family(
        "call",
        "9.7.14.5",
        COLLECTIVE_CLOBBERS,
        Syntax("{.uni}", "function:label, arguments:list?"),
        Syntax("{.uni}", "out results:list, function:label, arguments:list?"),
        Syntax("{.uni}", "pointer:u64 register, arguments:list?, prototype:label", INDIRECT),
        Syntax("{.uni}", "out results:list, pointer:u64 register, arguments:list?, prototype:label", INDIRECT),
        tier=Tier.LANGUAGE,
    ),
    Family("ret", "9.7.14.6", OBSERVABLE, Syntax("{.uni}"), tier=Tier.LANGUAGE),
    Family("exit", "9.7.14.7", CLOBBERS, Syntax("")),
    Family("stacksave", "9.7.19.1", CLOBBERS, Syntax(".$type", "out d", STACK, type="u32 u64"), tier=Tier.LANGUAGE),
    Family(
        "stackrestore", "9.7.19.2", CLOBBERS, Syntax(".$type", "a register", STACK, type="u32 u64"), tier=Tier.LANGUAGE
    ),
    Family(
        "alloca",
        "9.7.19.3",
        CLOBBERS,
        Syntax(".$type", f"out pointer, size, alignment:u32={ALIGNMENTS}?", STACK, type="u32 u64"),
        tier=Tier.LANGUAGE,
    ),
    Family("brkpt", "9.7.21.1", CLOBBERS, Syntax("", "", "sm_11")),
    Family("nanosleep", "9.7.21.2", OBSERVABLE, Syntax(".$type", "nanoseconds", "6.3 sm_70", type="u32")),
    Family(
        "pmevent",
        "9.7.21.3",
        OBSERVABLE,
        Syntax("", "event:u32=0..15", "1.4"),
        Syntax(".mask", "events:u32=0..65535", "3.0 sm_20"),
    ),
    Family("trap", "9.7.21.4", CLOBBERS, Syntax("")),
    Family(
        "setmaxnreg",
        "9.7.21.5",
        COLLECTIVE,
        Syntax(".$action .sync.aligned.$type", "count=24..256/8", "8.0 sm_90a sm_100f sm_110f sm_120f"),
        action="inc dec",
        type="u32",
    ),
    Family(
        "trace.mark",
        "9.7.21.6",
        OBSERVABLE,
        Syntax("{.cond}{.$type}", "event:u32=0..4095, !p:pred if cond, payload if type", "9.5 sm_107f", type="b32 b64"),
    ),
)
