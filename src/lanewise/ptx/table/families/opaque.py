"""Textures, surfaces and the scalar video instructions (ISA 9.7.12, 9.7.13 and 9.7.20.1).

They resolve, so that a file that uses them can be checked, but their modifiers and operands are not described.
"""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS, PURE, Effects


def _open(names: str, section: str, effects: Effects, need: str) -> list[Family]:
    return [Family(name, section, effects, Syntax("", "", need), strict=False) for name in names.split()]


FAMILIES = (
    *_open("tex", "9.7.12.3", CLOBBERS, ""),
    *_open("tld4", "9.7.12.4", CLOBBERS, "2.2 sm_20"),
    *_open("txq", "9.7.12.5", CLOBBERS, "1.5"),
    *_open("istypep", "9.7.12.6", CLOBBERS, "4.0 sm_30"),
    *_open("suld", "9.7.13.1", CLOBBERS, "1.5"),
    *_open("sust", "9.7.13.2", CLOBBERS, "1.5"),
    *_open("sured", "9.7.13.3", CLOBBERS, "2.0 sm_20"),
    *_open("suq", "9.7.13.4", CLOBBERS, "1.5"),
    *_open("vadd vsub vabsdiff vmin vmax vshl vshr vmad vset", "9.7.20.1", PURE, "2.0 sm_20"),
)
