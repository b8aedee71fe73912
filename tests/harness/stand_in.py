"""Runs kernels that were traced for avx512 on a processor that has only avx2.

The trace is the real tier's, with its widths and overrides. Each AVX-512 intrinsic in it is then given a definition
that computes one lane at a time. That tests the kernel's logic, but neither LLVM's AVX-512 code nor the hardware.
"""

import functools
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from lanewise import lang
from lanewise.codegen import compiler
from lanewise.codegen.target import Target
from lanewise.codegen.tiers import TIERS, host_tiers
from lanewise.lang import Ptr, i8, i16, i32, i64, trace, u8, u16, u32, u64
from lanewise.lang.functions import finish, parameters_of

# Each function below gives lane `k` of an instruction's result as Intel's manual defines it. The operands are
# pointers to the lanes. They use scalar operators only, and none of the words that they serve to test.


def _vpshufb(k, table, control):
    return lang.select(control[k] >= 128, 0, table[k // 16 * 16 + control[k].to(i64) % 16])


def _pair_sum(k, a, b):
    return a[2 * k].to(i64) * b[2 * k].to(i64) + a[2 * k + 1].to(i64) * b[2 * k + 1].to(i64)


def _vpmaddubsw(k, a, b):
    total = _pair_sum(k, a, b)
    return lang.select(total > 32767, 32767, lang.select(total < -32768, -32768, total))


def _vpmulh(k, a, b):
    return a[k].to(i64) * b[k].to(i64) >> 16


def _vpmulhrsw(k, a, b):
    return ((a[k].to(i64) * b[k].to(i64) >> 14) + 1) >> 1


def _vpack(least, greatest, k, a, b):
    lanes = 16 // a.type.pointee.size
    at = k // (2 * lanes) * lanes + k % lanes
    wide = lang.select(k // lanes % 2 == 0, a[at], b[at])
    return lang.select(wide > greatest, greatest, lang.select(wide < least, least, wide))


def _vperm(k, table, index):
    return table[index[k] % (64 // table.type.pointee.size)]


def _vpermi2(k, low, index, high):
    lanes = 64 // low.type.pointee.size
    return lang.select(index[k] & lanes != 0, high[index[k] % lanes], low[index[k] % lanes])


# LLVM's name after `llvm.x86.avx512.`: the lane's function, the result's element type, and each operand's.
INSTRUCTIONS = {
    "pshuf.b.512": (_vpshufb, u8, u8, u8),
    "pmaddw.d.512": (_pair_sum, i32, i16, i16),
    "pmaddubs.w.512": (_vpmaddubsw, i16, u8, i8),
    "pmulh.w.512": (_vpmulh, i16, i16, i16),
    "pmulhu.w.512": (_vpmulh, u16, u16, u16),
    "pmul.hr.sw.512": (_vpmulhrsw, i16, i16, i16),
    "packssdw.512": (functools.partial(_vpack, -32768, 32767), i16, i32, i32),
    "packusdw.512": (functools.partial(_vpack, 0, 65535), u16, i32, i32),
    "packuswb.512": (functools.partial(_vpack, 0, 255), u8, i16, i16),
    **{f"permvar.{name}.512": (_vperm, *[t] * 3) for name, t in {"qi": u8, "hi": u16, "si": u32, "di": u64}.items()},
    **{f"vpermi2var.{name}.512": (_vpermi2, *[t] * 4) for name, t in {"qi": u8, "hi": u16, "d": u32, "q": u64}.items()},
}


def _in_memory(vector):
    place = lang.local(vector.type.element, vector.lanes)
    place.store(vector)
    return place


def _instruction(name):
    if name not in INSTRUCTIONS:
        raise NotImplementedError(f"llvm.x86.avx512.{name} has no definition in {__file__}; add one")
    lane_of, result, *operands = INSTRUCTIONS[name]

    def body(*registers):
        places, lanes = list(map(_in_memory, registers)), 64 // result.size
        found = lang.local(result, lanes)
        with lang.loop(lanes) as k:
            found[k] = lane_of(k, *places).to(result)
        return found.load(lanes)

    return body, [element.x(64 // element.size) for element in operands]


def _masked_move(direction, lanes, element):
    """LLVM can lower these without AVX-512, but as a branch for each lane of each use, which compiles slowly."""
    vector = lang.element_type(element.replace("i", "int").replace("f", "float")).x(int(lanes))
    pointer, mask = Ptr[vector.element], vector.of(lang.boolean)

    def copy(destination, source, chosen):
        flags = _in_memory(chosen.to(u8))
        with lang.loop(vector.lanes) as k, lang.when(flags[k] != 0):
            destination[k] = source[k]

    def load(source, chosen, rest):
        found = _in_memory(rest)
        copy(found, source, chosen)
        return found.load(vector.lanes)

    def store(values, destination, chosen):
        copy(destination, _in_memory(values), chosen)

    return (load, [pointer, mask, vector]) if direction == "load" else (store, [vector, pointer, mask])


_REPLACED = r"x86\.avx512\.?([\w.]+)|masked\.(load|store)\.v(\d+)([if]\d+)\.p0"
_DECLARATION = re.compile(rf"(?m)^declare .* @llvm\.({_REPLACED})\(.*\)$")


@functools.cache
def _definition(declaration):
    name, instruction, *move = _DECLARATION.match(declaration).groups()
    body, types = _instruction(instruction) if instruction else _masked_move(*move)
    with trace.tracing(host_tiers()[-1]) as module:
        with trace.function_body() as function:
            parameters = parameters_of(function, types)
            signature = [parameter.typed for parameter in parameters]
            lang.leave(body(*parameters))
        result = finish(function, f"@stand_in.{name}", signature, linkage="internal", attributes="noinline")
    # LLVM does not hold a call against the signature of an ordinary function.
    assert declaration == f"declare {result.ir if result else 'void'} @llvm.{name}({', '.join(t.ir for t in types)})"
    return module.text()


@dataclass(frozen=True)
class StandIn(Target):
    """A class from outside the package has no fingerprint, so its kernels are always traced."""


def _emit_object(ir, target, emit=compiler.emit_object):
    if not isinstance(target, StandIn):
        return emit(ir, target)
    ir = _DECLARATION.sub(lambda declaration: _definition(declaration[0]), ir)
    return emit(re.sub(rf"@llvm\.(?=({_REPLACED})\()", "@stand_in.", ir), host_tiers()[-1])


STAND_INS = ()
"""The stand-in where the host's widest tier is avx2, whose instructions the avx512 tier uses too. Otherwise empty."""
if host_tiers()[-1].name == "avx2":
    compiler.emit_object = _emit_object
    # The processor's name is part of the cache's key. It keeps this code apart from the real tier's, and up to date.
    _cpu = f"stand-in-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()}"
    _host = {"system": host_tiers()[-1].system, "triple": host_tiers()[-1].triple}
    STAND_INS = (StandIn(**{**vars(TIERS["avx512"]), **_host, "name": "avx512-stand-in", "cpu": _cpu}),)
