"""docs/surface.toml gives each opcode of the ISA one disposition, and the table bears it out."""

import pytest

from lanewise.ptx import table
from tests.ptx.table.isa.headings import SECTION_OF, SECTIONS
from tools import ptx_coverage

SURFACE = ptx_coverage.read_surface()
TEXTURES_SURFACES_AND_VIDEO = " ".join(SECTIONS[section] for section in ("9.7.12", "9.7.13", "9.7.20")).split()
THE_LANGUAGES = ["bra", "brx", "call", "ret", *SECTIONS["9.7.19"].split()]


def disposition_in_table(family):
    if family.tier is table.Tier.LANGUAGE:
        return "out-of-scope"
    return "strict" if family.strict else "raw-only"


@pytest.mark.parametrize("opcode", SECTION_OF)
def test_an_opcode_has_one_disposition_and_the_table_agrees(opcode):
    owners = [group for group in SURFACE["group"] for name in group["opcodes"] if name == opcode]
    assert len(owners) == 1, f"docs/surface.toml lists `{opcode}` {len(owners)} times"
    families = table.opcodes().get(opcode, [])
    assert set(map(disposition_in_table, families)) == {owners[0]["disposition"]}
    assert any(family.section.startswith(f"{SECTION_OF[opcode]}.") for family in families)
    if owners[0]["disposition"] != "strict":
        assert owners[0].get("reason")
        assert opcode in TEXTURES_SURFACES_AND_VIDEO + THE_LANGUAGES


def test_neither_the_surface_nor_the_table_has_an_opcode_outside_the_isa():
    assert {opcode for group in SURFACE["group"] for opcode in group["opcodes"]} <= set(SECTION_OF)
    assert set(table.opcodes()) <= set(SECTION_OF)
    assert SURFACE["isa"] == table.version_text(table.LATEST_VERSION)


def test_116_of_the_140_opcodes_are_strict():
    strict = [opcode for group in SURFACE["group"] if group["disposition"] == "strict" for opcode in group["opcodes"]]
    assert (len(strict), len(SECTION_OF)) == (116, 140)


def test_the_coverage_page_is_fresh():
    committed = ptx_coverage.PAGE.read_text(encoding="utf-8")
    assert committed.splitlines() == ptx_coverage.page(SURFACE).splitlines(), "run `python tools/ptx_coverage.py`"
