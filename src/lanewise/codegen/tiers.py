"""The CPU tiers, and which one this process uses."""

from __future__ import annotations

import os
from dataclasses import replace

from lanewise.codegen import llvm_library
from lanewise.codegen.target import Target
from lanewise.contract.errors import UnsupportedTarget
from lanewise.contract.first_use import once
from lanewise.system import HOST, machine
from lanewise.system.abis import ABIS, loadable_triple

_X86 = ABIS["linux"].triples["x86"]
_ARM = ABIS["linux"].triples["arm"]
_V2 = ("ssse3", "sse4.1", "sse4.2", "popcnt", "cx16")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
# Byte permutes (VBMI) are most of what 512 bits give image kernels. Skylake and Cascade Lake lack them and use avx2.
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "avx512vbmi", "avx512vbmi2", "avx512vnni")

TIERS = {
    tier.name: tier
    for tier in (
        Target("baseline", "x86", _X86, "x86-64-v2", _V2, vector_bytes=16),
        Target("avx2", "x86", _X86, "x86-64-v3", _V3, vector_bytes=32),
        Target("avx512", "x86", _X86, "x86-64-v4", _V4, vector_bytes=64),
        Target("neon", "arm", _ARM, "generic", ("neon",), vector_bytes=16),
    )
}

_chosen: Target | None = None


@once
def host_tiers() -> tuple[Target, ...]:
    """The tiers that this processor can run, narrowest first."""
    processor = machine()
    if processor in ("aarch64", "arm64"):
        if "arm" not in ABIS[HOST].triples:
            raise UnsupportedTarget(f"on {ABIS[HOST].title} for Arm, kernels need a Python that is built for x86-64")
        tiers = [TIERS["neon"]]
    elif processor in ("x86_64", "amd64"):
        present = llvm_library.host_features()
        tiers = [tier for tier in TIERS.values() if tier.family == "x86" and present.issuperset(tier.features)]
    else:
        tiers = []
    if not tiers:
        raise UnsupportedTarget(f"kernels need an x86-64-v2 or AArch64 processor, and this {processor} is neither")
    return tuple(replace(tier, system=HOST, triple=loadable_triple(HOST, tier.family)) for tier in tiers)


def active_tier() -> Target:
    """The widest tier that the host can run and `LANEWISE_CPU_TIER` allows."""
    global _chosen
    if _chosen is None:
        tiers = host_tiers()
        cap = os.environ.get("LANEWISE_CPU_TIER", "").strip().lower() or tiers[-1].name
        if cap not in TIERS:
            message = f"LANEWISE_CPU_TIER must be one of {', '.join(TIERS)}, got {cap!r}"
            raise UnsupportedTarget(message, field="LANEWISE_CPU_TIER")
        widest = [tier for tier in tiers if tier.vector_bytes <= TIERS[cap].vector_bytes][-1]
        check_bounds = os.environ.get("LANEWISE_CHECK_BOUNDS", "0") not in ("", "0")
        _chosen = replace(widest, check_bounds=check_bounds)
    return _chosen
