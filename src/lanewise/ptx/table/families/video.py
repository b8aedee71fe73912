"""Arithmetic on the halves or bytes of a word (ISA 9.7.20.2). A register may carry a selector, such as `a.b3210`."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

# For each number of lanes: the lanes of the result that are written, and the source of each lane of an input.
SELECTORS = {2: ("h(0|1|10)", "h[0-3]{2}"), 4: ("b(3?2?1?0|3?2?1|3?2|3)", "b[0-7]{4}")}


def _family(name: str, lanes: int, section: str, modifiers: str) -> Family:
    written, source = SELECTORS[lanes]
    operands = f"out d:u32 .{written}, a:u32 register .{source}, b:u32 register .{source}, c:u32 register"
    return Family(
        f"{name}{lanes}",
        section,
        PURE,
        Syntax(modifiers, operands, "3.0 sm_30"),
        never=["sat add"],
        dtype="u32 s32",
        atype="u32 s32",
        btype="u32 s32",
        cmp="eq ne lt le gt ge",
    )


FAMILIES = (
    *(
        _family(name, lanes, section, ".$dtype.$atype.$btype{.sat}{.add}")
        for lanes, section in ((2, "9.7.20.2.1"), (4, "9.7.20.2.3"))
        for name in ("vadd", "vsub", "vavrg", "vabsdiff", "vmin", "vmax")
    ),
    _family("vset", 2, "9.7.20.2.2", ".$atype.$btype.$cmp{.add}"),
    _family("vset", 4, "9.7.20.2.4", ".$atype.$btype.$cmp{.add}"),
)
