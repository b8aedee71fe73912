"""The special registers of section 10 of the ISA."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from lanewise.ptx.table.schema import OBSERVABLE, PURE, Effects, Tier
from lanewise.ptx.table.targets import Availability, availability


@dataclass(frozen=True)
class SpecialRegister:
    name: str  # with its percent sign and component: "%tid.x"
    type: str
    invariant: bool  # it has one value for the whole life of a thread, so two reads may merge
    availability: Availability
    section: str
    count: int | None = None  # 4 for a whole vector such as "%tid"

    @property
    def was_narrower(self) -> bool:
        """Early versions of the ISA gave it fewer bits, and `mov` can still read just those."""
        return self.name.partition(".")[0] in ("%tid", "%ntid", "%ctaid", "%nctaid", "%gridid")

    @property
    def effects(self) -> Effects:
        return PURE if self.invariant else OBSERVABLE

    @property
    def tier(self) -> Tier:
        return Tier.INTRINSIC if self.invariant else Tier.ASM


def _numbered(pattern: str, count: int) -> str:
    return " ".join(pattern.format(index) for index in range(count))


_VECTOR = "v4.u32"
_INVARIANT, _VOLATILE = True, False

_REGISTERS = (
    ("10.1", "tid", _VECTOR, _INVARIANT, ""),
    ("10.2", "ntid", _VECTOR, _INVARIANT, ""),
    ("10.3", "laneid", "u32", _INVARIANT, "1.3"),
    ("10.4", "warpid", "u32", _VOLATILE, "1.3"),
    ("10.5", "nwarpid", "u32", _INVARIANT, "2.0 sm_20"),
    ("10.6", "ctaid", _VECTOR, _INVARIANT, ""),
    ("10.7", "nctaid", _VECTOR, _INVARIANT, ""),
    ("10.8", "smid", "u32", _VOLATILE, "1.3"),
    ("10.9", "nsmid", "u32", _INVARIANT, "2.0 sm_20"),
    ("10.10", "gridid", "u64", _INVARIANT, ""),
    ("10.11", "is_explicit_cluster", "pred", _INVARIANT, "7.8 sm_90"),
    ("10.12", "clusterid", _VECTOR, _INVARIANT, "7.8 sm_90"),
    ("10.13", "nclusterid", _VECTOR, _INVARIANT, "7.8 sm_90"),
    ("10.14", "cluster_ctaid", _VECTOR, _INVARIANT, "7.8 sm_90"),
    ("10.15", "cluster_nctaid", _VECTOR, _INVARIANT, "7.8 sm_90"),
    ("10.16", "cluster_ctarank", "u32", _INVARIANT, "7.8 sm_90"),
    ("10.17", "cluster_nctarank", "u32", _INVARIANT, "7.8 sm_90"),
    ("10.18", "lanemask_eq", "u32", _INVARIANT, "2.0 sm_20"),
    ("10.19", "lanemask_le", "u32", _INVARIANT, "2.0 sm_20"),
    ("10.20", "lanemask_lt", "u32", _INVARIANT, "2.0 sm_20"),
    ("10.21", "lanemask_ge", "u32", _INVARIANT, "2.0 sm_20"),
    ("10.22", "lanemask_gt", "u32", _INVARIANT, "2.0 sm_20"),
    ("10.23", "clock", "u32", _VOLATILE, ""),
    ("10.23", "clock_hi", "u32", _VOLATILE, "5.0 sm_20"),
    ("10.24", "clock64", "u64", _VOLATILE, "2.0 sm_20"),
    ("10.25", "pm0 pm1 pm2 pm3", "u32", _VOLATILE, "1.3"),
    ("10.25", "pm4 pm5 pm6 pm7", "u32", _VOLATILE, "3.0 sm_20"),
    ("10.26", _numbered("pm{}_64", 8), "u64", _VOLATILE, "4.0 sm_50"),
    ("10.27", _numbered("envreg{}", 32), "b32", _INVARIANT, "2.1"),
    ("10.28", "globaltimer", "u64", _VOLATILE, "3.1 sm_30"),
    ("10.28", "globaltimer_lo globaltimer_hi", "u32", _VOLATILE, "3.1 sm_30"),
    ("10.29", "reserved_smem_offset_begin reserved_smem_offset_end", "b32", _INVARIANT, "7.6 sm_80"),
    ("10.29", "reserved_smem_offset_cap " + _numbered("reserved_smem_offset_{}", 2), "b32", _INVARIANT, "7.6 sm_80"),
    ("10.30", "total_smem_size", "u32", _INVARIANT, "4.1 sm_20"),
    ("10.31", "aggr_smem_size", "u32", _INVARIANT, "8.1 sm_90"),
    ("10.32", "dynamic_smem_size", "u32", _INVARIANT, "4.1 sm_20"),
    ("10.33", "current_graph_exec", "u64", _INVARIANT, "8.0 sm_50"),
    ("10.34", "perctamemoryoffset", "u64", _INVARIANT, "9.4 sm_80"),
    ("10.35", "perctamemorysize", "u32", _INVARIANT, "9.4 sm_80"),
    ("10", "locality_domain_id locality_domain_supplemental_sm", "u32", _VOLATILE, "9.5 sm_100"),
)


@cache
def special_registers() -> Mapping[str, SpecialRegister]:
    """Every special register by name. A vector is there whole ("%tid") and by component ("%tid.x")."""
    found = []
    for section, names, type_name, invariant, need in _REGISTERS:
        where = availability(need)
        for name in names.split():
            if type_name == _VECTOR:
                found.append(SpecialRegister(f"%{name}", "u32", invariant, where, section, count=4))
                found += [SpecialRegister(f"%{name}.{axis}", "u32", invariant, where, section) for axis in "xyzw"]
            else:
                found.append(SpecialRegister(f"%{name}", type_name, invariant, where, section))
    return {register.name: register for register in found}


def special_register(name: str) -> SpecialRegister | None:
    """The special register with this name, such as "%tid.x", or None."""
    return special_registers().get(name)
