"""The description of the instruction set. Each file lists its `FAMILIES` in the notation of `table/family.py`."""

EVERY_FAMILY_NEEDS = {"ftz": "1.4"}

GROUPS = (
    "integer",
    "carry",
    "floating",
    "half",
    "mixed",
    "compare",
    "logic",
    "movement",
    "convert",
    "memory",
    "cache",
    "copy",
    "tensor_copy",
    "sparse",
    "fabric",
    "multimem",
    "atomic",
    "barrier",
    "mbarrier",
    "warp",
    "wmma",
    "mma",
    "wgmma",
    "tcgen05",
    "control",
    "video",
    "opaque",
)
