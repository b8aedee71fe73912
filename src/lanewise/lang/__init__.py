"""The kernel language: Python that is traced into LLVM IR. docs/kernels.md is its guide."""

import importlib
from typing import TYPE_CHECKING, Any

from lanewise.contract.errors import KernelError
from lanewise.lang.arithmetic import (
    ceil,
    clamp,
    count_ones,
    floor,
    fma,
    is_finite,
    leading_zeros,
    maximum,
    minimum,
    rint,
    round_small,
    select,
    sqrt,
    trailing_zeros,
    trunc,
)
from lanewise.lang.atomics import atomic_load, atomic_store, atomic_update, compare_exchange, fence, pause
from lanewise.lang.blocks import interleave_blocks, narrow_blocks, widen_blocks
from lanewise.lang.columns import load_columns, store_columns
from lanewise.lang.control import (
    Label,
    block,
    each_set_bit,
    exit_loop,
    leave,
    loop,
    loop_covering,
    loop_while,
    next_iteration,
    otherwise,
    when,
)
from lanewise.lang.elementary import exp, polynomial, sigmoid
from lanewise.lang.functions import call_pointer, external, function
from lanewise.lang.lookups import compress, lookup, lookup_blocks
from lanewise.lang.masks import all_true, any_true, bitmask, count_true, reduce
from lanewise.lang.narrow_floats import largest_finite
from lanewise.lang.ordering import key_position, key_score, ordered_bits, score_key, sort_keys
from lanewise.lang.packed import (
    add_saturating,
    multiply_add_pairs,
    multiply_high,
    multiply_rounded,
    narrow_saturating,
    subtract_saturating,
)
from lanewise.lang.partial import copy_bytes, finish_streams, gather, zero_bytes
from lanewise.lang.pointers import Pointer, local, pointer_at, table
from lanewise.lang.records import Array, Record
from lanewise.lang.shuffles import (
    concat,
    deinterleave,
    interleave,
    iota,
    native_lanes,
    shuffle,
    split,
    transpose,
    with_lane,
)
from lanewise.lang.trace import target
from lanewise.lang.types import (
    Ptr,
    Type,
    bf16,
    boolean,
    element_type,
    f8e4m3,
    f8e5m2,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    u128,
)
from lanewise.lang.values import Value
from lanewise.lang.variables import Var, var

if TYPE_CHECKING:
    from lanewise.lang.gpu_functions import device_function
    from lanewise.lang.gpu_kernel import Kernel, kernel, ptx_module
    from lanewise.lang.gpu_memory import ModuleVariable, dynamic_shared, in_space, shared
    from lanewise.lang.gpu_parameters import ByValue, GridConstant

# These load on first use, so a program that stays on the CPU does not pay for them.
_GPU_HOMES = {
    "device_function": "gpu_functions",
    "Kernel": "gpu_kernel",
    "kernel": "gpu_kernel",
    "ptx_module": "gpu_kernel",
    "ModuleVariable": "gpu_memory",
    "dynamic_shared": "gpu_memory",
    "in_space": "gpu_memory",
    "shared": "gpu_memory",
    "ByValue": "gpu_parameters",
    "GridConstant": "gpu_parameters",
}

__all__ = [
    "Array",
    "ByValue",
    "GridConstant",
    "Kernel",
    "KernelError",
    "Label",
    "ModuleVariable",
    "Pointer",
    "Ptr",
    "Record",
    "Type",
    "Value",
    "Var",
    "add_saturating",
    "all_true",
    "any_true",
    "atomic_load",
    "atomic_store",
    "atomic_update",
    "bf16",
    "bitmask",
    "block",
    "boolean",
    "call_pointer",
    "ceil",
    "clamp",
    "compare_exchange",
    "compress",
    "concat",
    "copy_bytes",
    "count_ones",
    "count_true",
    "deinterleave",
    "device_function",
    "dynamic_shared",
    "each_set_bit",
    "element_type",
    "exit_loop",
    "exp",
    "external",
    "f8e4m3",
    "f8e5m2",
    "f16",
    "f32",
    "f64",
    "fence",
    "finish_streams",
    "floor",
    "fma",
    "function",
    "gather",
    "i8",
    "i16",
    "i32",
    "i64",
    "in_space",
    "interleave",
    "interleave_blocks",
    "iota",
    "is_finite",
    "kernel",
    "key_position",
    "key_score",
    "largest_finite",
    "leading_zeros",
    "leave",
    "load_columns",
    "local",
    "lookup",
    "lookup_blocks",
    "loop",
    "loop_covering",
    "loop_while",
    "maximum",
    "minimum",
    "multiply_add_pairs",
    "multiply_high",
    "multiply_rounded",
    "narrow_blocks",
    "narrow_saturating",
    "native_lanes",
    "next_iteration",
    "ordered_bits",
    "otherwise",
    "pause",
    "pointer_at",
    "polynomial",
    "ptx_module",
    "reduce",
    "rint",
    "round_small",
    "score_key",
    "select",
    "shared",
    "shuffle",
    "sigmoid",
    "sort_keys",
    "split",
    "sqrt",
    "store_columns",
    "subtract_saturating",
    "table",
    "target",
    "trailing_zeros",
    "transpose",
    "trunc",
    "u8",
    "u16",
    "u32",
    "u64",
    "u128",
    "var",
    "when",
    "widen_blocks",
    "with_lane",
    "zero_bytes",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _GPU_HOMES:
            raise AttributeError(f"module 'lanewise.lang' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(f"lanewise.lang.{_GPU_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted(__all__)
