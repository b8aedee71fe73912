"""ISA 9.7.10, apart from conversions and copies, and the reductions of 9.7.15."""

import itertools

from tests.ptx.table.isa.notation import HINT, SCOPE, maybe, one

SHARED = "shared shared::cta shared::cluster"
UP_TO_16, OF_32, OF_64 = "b8 b16 u8 u16 s8 s16", "b32 u32 s32 f32", "b64 u64 s64 f64"
SCALAR = one(f"{UP_TO_16} {OF_32} {OF_64} b128")
# What one access can move: up to 128 bits anywhere, and 256 in global memory.
NARROW = [SCALAR, ".v2" + one(f"{UP_TO_16} {OF_32} {OF_64}"), ".v4" + one(f"{UP_TO_16} {OF_32}")]
WIDE = [".v8" + one(OF_32), ".v4" + one(OF_64)]
L1 = maybe("L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate")
L2 = maybe("L2::evict_normal L2::evict_first L2::evict_last")
PREFETCH = maybe("L2::64B L2::128B L2::256B")
COMPLETE_TX = ".mbarrier::complete_tx::bytes"
REDUCTIONS = {"and or xor": "b32 b64", "inc dec": "u32", "add": "u32 s32 u64", "min max": "u32 s32 u64 s64"}


def _accesses(opcode, ordering, operators, private, prefetch):
    for data in NARROW + WIDE:
        priorities = L1 + (L2 if data in WIDE else "")
        yield f"{opcode}{{.weak}}{{.global}}{one(operators)}{HINT}{prefetch}{data}"
        yield f"{opcode}{{.weak}}{{.global}}{priorities}{HINT}{prefetch}{data}"
        yield f"{opcode}.volatile{{.global}}{prefetch}{data}"
        yield f"{opcode}(.relaxed|.{ordering}){SCOPE}{{.global}}{priorities}{HINT}{prefetch}{data}"
    for data in NARROW:
        yield f"{opcode}{{.weak}}{one(f'{private} {SHARED}')}{maybe(operators)}{data}"
        yield f"{opcode}.volatile{one(f'local {SHARED}')}{data}"
        yield f"{opcode}(.relaxed|.{ordering}){SCOPE}{one(SHARED)}{data}"
    yield f"{opcode}.mmio(.relaxed|.{ordering}).sys{{.global}}{SCALAR}"


def loads_and_stores():
    yield from _accesses("ld", "acquire", "ca cg cs lu cv", "const local param param::entry param::func", PREFETCH)
    yield from _accesses("st", "release", "wb cg cs wt", "local param param::func", "")
    for data in NARROW + WIDE:
        yield f"ld.global(.ca|.cg|.cs).nc{HINT}{PREFETCH}{data}"
        yield f"ld.global.nc{L1}{L2 if data in WIDE else ''}{HINT}{PREFETCH}{data}"
    yield f"ld{{.global}}{SCALAR}.proxy::readonly"
    yield from (f"ldu{{.global}}{data}" for data in NARROW)
    yield "st.bulk{.weak}{.shared::cta}"


def movement():
    spaces = one(f"const global local param param::entry {SHARED}")
    yield "mov" + one("pred b16 b32 b64 b128 u16 u32 u64 s16 s32 s64 f32 f64")
    yield "prmt.b32" + maybe("f4e b4e rc8 ecl ecr rc16")
    yield f"isspacep{spaces}"
    yield f"cvta{{.to}}{spaces}(.u32|.u64)"
    yield "(mapa|getctarank){.shared::cluster}(.u32|.u64)"


def cache_control():
    yield "prefetch{.global|.local}(.L1|.L2)"
    yield "prefetch{.global}.L1::32B.valid_addr"
    yield "prefetch.global(.L2::evict_last|.L2::evict_normal)"
    yield "prefetch{.const|.param}.tensormap"
    yield "prefetchu.L1"
    yield "applypriority{.global}.L2::evict_normal"
    yield "discard{.global}.L2"
    primary = one("L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged")
    yield f"createpolicy(.range|.range.global|.fractional){primary}{{.L2::evict_first|.L2::evict_unchanged}}.b64"
    yield "createpolicy.cvt.L2.b64"


def atomics():
    for opcode, orderings in (("atom", "relaxed acquire release acq_rel"), ("red", "relaxed release")):
        start = opcode + maybe(orderings) + maybe("cta cluster gpu sys")
        operations = [(one(names), one(types)) for names, types in REDUCTIONS.items()]
        operations += [(".add", one("f32 f64")), (".add.noftz", one("f16 f16x2 bf16 bf16x2 f32"))]
        if opcode == "atom":
            operations.append((".exch", one("b32 b64 b128")))
            yield f"{start}{maybe(f'global {SHARED}')}.cas(.b16|.b32|.b64|.b128)"
        for operation, types in operations:
            yield f"{start}{{.global}}{operation}{HINT}{types}"
            yield f"{start}{one(SHARED)}{operation}{types}"
        yield f"{start}{{.global}}.add{{.noftz}}{HINT}(.v2|.v4).f32"
        yield f"{start}{{.global}}(.add|.min|.max).noftz{HINT}(.v2|.v4|.v8)(.f16|.bf16)"
        yield f"{start}{{.global}}(.add|.min|.max).noftz{HINT}(.v2|.v4)(.f16x2|.bf16x2)"


def asynchronous_writes():
    for data in (one(f"{OF_32} {OF_64} b128"), ".v2" + one(f"{OF_32} {OF_64}"), ".v4" + one(OF_32)):
        yield f"st.async{{.weak}}{{.shared::cluster}}{COMPLETE_TX}{data}"
    for names, types in {"inc dec": "u32", "min max": "u32 s32", "and or xor": "b32", "add": "u32 s32 u64"}.items():
        yield f"red.async.relaxed.cluster{{.shared::cluster}}{COMPLETE_TX}{one(names)}{one(types)}"
    release = "(.release.gpu|.release.sys|.mmio.release.sys){.global}"
    yield f"st.async{release}" + one(f"{UP_TO_16} {OF_32} {OF_64}")
    yield f"red.async{release}.add(.u32|.s32|.u64|.s64)"
    yield "multimem.st.async.release(.gpu|.sys){.global}" + one(f"{UP_TO_16} {OF_32} {OF_64}")
    yield "multimem.red.async.release(.gpu|.sys){.global}.add(.u32|.s32|.u64)"


def multimem():
    widths = {"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "f32": 32, "f64": 64}
    widths |= {name + lanes: 8 * int(lanes[1:] or 1) for name in ("e4m3", "e5m2") for lanes in ("", "x2", "x4")}
    scope = maybe("cta cluster gpu sys")
    loads = ["multimem.ld_reduce.weak{.global}", f"multimem.ld_reduce{{.relaxed|.acquire}}{scope}{{.global}}"]
    stores = ["multimem.st.weak{.global}", f"multimem.st{{.relaxed|.release}}{scope}{{.global}}"]
    reduction = f"multimem.red{{.relaxed|.release}}{scope}{{.global}}"
    yield from (store + one("b32 b64 u32 u64 s32 s64") for store in stores)
    for start, names in itertools.product([*loads, reduction], ("and or xor", "add", "min max")):
        yield start + one(names) + one(REDUCTIONS[names])
    for (name, bits), count in itertools.product(widths.items(), (1, 2, 4, 8)):
        if bits * count not in (32, 64, 128) or (name == "f64" and count > 1):
            continue
        data = f".v{count}" * (count > 1) + f".{name}"
        yield from (store + data for store in stores)
        if name in ("f32", "f64"):
            yield from (f"{load}.add{data}" for load in loads)
        else:
            precision = "{.acc::f16}" if name[0] == "e" else "{.acc::f32}"
            yield from (f"{load}(.add|.min|.max){precision}{data}" for load in loads)
        if name[0] != "e":
            yield f"{reduction}.add{data}"


def sparsity():
    counts = [1, 2, 4, 8, 16, 32, 64]
    yield "spcompress(.b8|.b16)(.b2|.b4).sp::2:4" + one(" ".join(f"x{count}" for count in counts))
    factors = [(1, 2), (1, 4), (1, 8), (1, 16), (2, 4), (2, 8), (2, 16), (4, 8), (4, 16)]
    for element, index, (kept, group), count in itertools.product((8, 16), (2, 4), factors, counts):
        registers = sum(-(-bits * count // 32) for bits in (kept * index, kept * element, group * element))
        if kept * element <= 32 and group <= 2**index and 32 <= group * element * count <= 4096 and registers <= 253:
            yield f"spdecompress.b{element}.b{index}.sp::{kept}:{group}.x{count}"


GENERATORS = (loads_and_stores, movement, cache_control, atomics, asynchronous_writes, multimem, sparsity)
