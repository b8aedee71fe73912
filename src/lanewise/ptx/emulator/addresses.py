"""The map of generic addresses. All windows lie below 2**32, so that 32-bit modules can use them too."""

from lanewise.ptx.emulator.lanes import Array

# Shared and local addresses are offsets into their windows. The other spaces use generic addresses as they are.
FUNCTIONS = 0x0800_0000
SHARED = 0x1000_0000
LOCAL = 0x2000_0000
PARAM = 0x3000_0000
CONST = 0x3010_0000
GLOBAL = 0x4000_0000

WINDOWS = {
    "shared": (SHARED, LOCAL),
    "local": (LOCAL, PARAM),
    "param": (PARAM, CONST),
    "const": (CONST, GLOBAL),
    "global": (GLOBAL, 1 << 63),
}

# The upper bits of a shared address hold the rank, within its cluster, of the block that owns the memory.
RANK_SHIFT = 24
SHARED_OFFSET_MASK = (1 << RANK_SHIFT) - 1


def plain_space(space: str) -> str:
    """`shared` for `shared::cta`, and so on."""
    return space.partition("::")[0]


def generic_base(space: str) -> int:
    """What `cvta` adds to an address of this space."""
    return {"shared": SHARED, "local": LOCAL}.get(plain_space(space), 0)


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def swizzled(addresses: Array, span: Array | int, base_offset: Array | int = 0) -> Array:
    """Where a swizzle of `span` bytes puts shared addresses. Each 128-byte line permutes its 16-byte chunks."""
    moved: Array = addresses ^ ((addresses >> 7) - base_offset & span // 16 - 1) << 4
    return moved
