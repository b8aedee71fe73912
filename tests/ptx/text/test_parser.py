import codecs
import dataclasses
import struct
import subprocess

import pytest

from lanewise import ptx
from lanewise.ptx.text import tree
from tests.ptx import toolchain
from tests.ptx.text.fuzzing import SAMPLES

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
HANDWRITTEN = next(sample for sample in SAMPLES if sample.stem == "handwritten").read_text()


def statements(body):
    return ptx.parse(f"{HEADER}.entry k() {{\n{body}\n}}").entries["k"].body.statements


def test_a_module_gives_its_header_entries_and_lines():
    module = ptx.parse(HANDWRITTEN)
    assert (module.version, module.target, module.address_size) == ((6, 0), ("sm_50", "texmode_independent"), 64)
    assert list(module.functions) == ["divide", "lambda"]
    assert list(module.entries) == ["lambda"]
    assert HANDWRITTEN.splitlines()[module.entries["lambda"].line - 1].startswith(".visible .entry lambda")
    assert [(one.name, one.nbytes) for one in module.variables[:4]] == [
        ("offsets", 8),
        ("scales", 12),
        ("second_scale", 8),
        ("pair", 8),
    ]


def test_the_tree_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        ptx.parse(HEADER).version = (1, 0)


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("%tid.x", tree.Name("%tid", "x")),
        ("!p", tree.Not(tree.Name("p"))),
        ("[a+-4]", tree.Address(tree.Name("a"), -4)),
        ("[a - 2*2]", tree.Address(tree.Name("a"), -4)),
        ("[100]", tree.Address(None, 100)),
        ("[m, {x, 1}]", tree.Address(tree.Name("m"), 0, (tree.Vector((tree.Name("x"), tree.Integer(1))),))),
        ("table[i+1]", tree.Element(tree.Name("table"), tree.Name("i"), 1)),
        ("table+8", tree.Offset(tree.Name("table"), 8)),
        ("d|_", tree.Pair(tree.Name("d"), tree.Name("_"))),
        ("0f7FC00001", tree.Float(0x7FC00001, 32)),
        ("-1.5e0", tree.Float(int.from_bytes(struct.pack(">d", -1.5)), 64)),
    ],
)
def test_an_unknown_opcode_parses_with_each_kind_of_operand(text, operand):
    assert statements(f"@!q future.L2::64B.b32 {text};") == (
        tree.Instruction("future.L2::64B.b32", (operand,), tree.Not(tree.Name("q"))),
    )


def test_constant_expressions_fold_to_what_ptxas_makes_of_them(tmp_path):
    expressions = ["1+2*3", "010+0x10+0b10", "-7/2", "-7 % 3", "-8>>1", "-8U>>1", "~0>>60", "(.s64)~0>>60", "-1<1U"]
    expressions += ["-1<1", "3&6|8^1", "1<<63>>63", "0?1:2?3:4", "!5+!0", "2&&0||7", "1.5<2.5", "WARP_SZ*2", "1-2-3"]
    marker = 0x0123456789ABCDEF
    text = f"{HEADER}.visible .global .u64 folded[] = {{{marker}, {', '.join(expressions)}}};"
    (tmp_path / "module.ptx").write_text(text)
    subprocess.run(
        [toolchain.tool("ptxas"), "-arch=sm_80", "module.ptx", "-o", "module.cubin"], cwd=tmp_path, check=True
    )
    binary = (tmp_path / "module.cubin").read_bytes()
    expected = struct.unpack_from(f"<{len(expressions)}Q", binary, binary.index(struct.pack("<Q", marker)) + 8)
    found = [item.value % 2**64 for item in ptx.parse(text).variables[0].initialiser.items[1:]]
    assert dict(zip(expressions, found, strict=True)) == dict(zip(expressions, expected, strict=True))


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "byte-order mark in a str": lambda text: "\ufeff" + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "a Latin-1 comment": lambda text: text.replace("people", "Andr\xe9").encode("latin-1"),
    "tabs and trailing spaces": lambda text: text.replace("    ", "\t").replace("\n", "  \n"),
    "no last newline": str.rstrip,
    "a terminator": lambda text: text + "\0",
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_however_it_was_saved(save):
    module, plain = ptx.parse(save(HANDWRITTEN)), ptx.parse(HANDWRITTEN)
    assert module == plain
    assert module.entries["lambda"].body.end_line == plain.entries["lambda"].body.end_line


def test_a_file_reads_the_same_after_the_c_preprocessor():
    assert ptx.parse(f'# 1 "kernel.ptx"\n{HEADER}#line 7\n') == ptx.parse(HEADER)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "expected '.version'"),
        (".version eight", 1, "a version such as"),
        (".version 8.0\n.entry k() {}", 2, "'.target'"),
        (HEADER + "#define N 4", 4, "cpp -P"),
        (HEADER + ".entry k() {\nret;", 4, "never closes"),
        (HEADER + ".entry k() {\nmov.u32 a, 1\nret; }", 5, "expected ';' after mov.u32"),
        (HEADER + ".entry k() {\n.entry j() {} }", 5, "a '}' is missing"),
        (HEADER + "\n/* open\n\n", 5, "comment never closes"),
        (HEADER + '.pragma "open;\n', 4, "closes on its line"),
        (HEADER + ".global .u33 a;", 4, "a type such as"),
        (HEADER + ".global .align 3 .u32 a;", 4, "power of two"),
        (HEADER + ".global .u32 a[-1];", 4, "negative"),
        (HEADER + ".global .u32 a = 1/0;", 4, "divides by zero"),
        (HEADER + ".global .u64 a = 18446744073709551616;", 4, "fits in 64 bits"),
        (HEADER + ".global .u32 caf\xe9;", 4, "'\xe9'"),
        (b"\x7fELF\x02\x01\x01\0", 1, "expected '.version'"),
    ],
)
def test_text_that_is_not_ptx_is_refused_at_its_line(text, line, words):
    with pytest.raises(ptx.ParseError) as refusal:
        ptx.parse(text)
    assert refusal.value.line == line
    assert words in refusal.value.message


def test_a_path_is_not_taken_for_text(tmp_path):
    with pytest.raises(ptx.ParseError, match="read the file first"):
        ptx.parse(tmp_path / "kernel.ptx")
