"""The description of the instruction set. Each file lists its `FAMILIES` in the notation of `table/family.py`."""

GROUPS = (
    "integer",
    "carry",
    "floating",
    "half",
    "compare",
    "logic",
    "movement",
    "convert",
    "memory",
    "control",
    "warp",
)
