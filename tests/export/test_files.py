"""What `lw.export` writes and refuses. Nothing here needs a C compiler."""

import errno
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lanewise as lw
from lanewise.authoring.export.entry import trace_export
from lanewise.codegen import compiler
from lanewise.codegen.symbols import undefined_symbols
from lanewise.codegen.tiers import TIERS
from lanewise.ops import cast
from tests.export import cases

CAST = cases.CAST.request
FRAME, HEAD = lw.TensorSpec((48, 64, 3), "uint8"), lw.TensorSpec((1, 84, 8400), "float32")


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.sampled(2)
def test_an_object_is_for_its_tiers_machine_and_calls_no_allocator(tmp_path, tier):
    files = lw.export(cases.PREPROC.request, tmp_path / "new" / "folder", name="left_2", tier=tier, system="linux")
    assert [file.name for file in files] == ["lanewise_left_2.h", "lanewise_left_2.cmake", "lanewise_left_2.o"]
    assert sorted(files[0].parent.iterdir()) == sorted(files)
    code = files[2].read_bytes()
    assert int.from_bytes(code[18:20], "little") == (183 if tier == "neon" else 62)
    assert undefined_symbols(code) <= {"memcpy", "memmove", "memset", "fma", "fmaf"}


def test_the_entry_uses_only_instructions_that_every_x86_has():
    plan, tier = cast.check_inference(CAST), TIERS["avx512"]
    assembly = compiler.emit_assembly(trace_export(plan, cast.OPERATION.cpu_program(plan), tier, "entry").text(), tier)
    assert re.findall(r"\.globl\s+(\S+)", assembly) == ["entry"]
    later = re.compile(r"(?m)^\t(v\w+|k\w+|andn[lq]?|s[ah][lr]x[lq]|bzhi\w|bls\w+|movbe\w|\w+cnt\w)\t")
    entry = assembly.partition("\nentry:")[2].partition(".Lfunc_end")[0]
    assert later.search(assembly) and "xgetbv" in entry and not later.search(entry)


@pytest.mark.full
def test_another_process_exports_the_same_bytes(tmp_path):
    lw.export(CAST, tmp_path / "here", name="cast", tier="neon", system="linux")
    code = (
        "import lanewise as lw, sys;"
        "lw.export(lw.request_from_json(sys.argv[1]), 'there', name='cast', tier='neon', system='linux')"
    )
    subprocess.run([sys.executable, "-c", code, lw.request_to_json(CAST)], cwd=tmp_path, check=True)
    assert contents(tmp_path / "here") == contents(tmp_path / "there")


@pytest.mark.parametrize("name", ["", "Cam", "2nd", "a b", "a-b", "a__b", "a_", "é", "../a", "a\n", "a" * 65, None])
def test_a_name_that_is_no_plain_identifier_is_refused(tmp_path, name):
    with pytest.raises(lw.InvalidRequest, match="name goes into C identifiers"):
        lw.export(CAST, tmp_path / "out", name=name, tier="avx2")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (CAST, {"tier": "sse2"}, "tier must be one of baseline, avx2, avx512, neon, got 'sse2'"),
        (CAST, {"system": "ios"}, "system must be one of linux, android, macos, windows, got 'ios'"),
        (CAST, {"system": "windows", "tier": "neon"}, "neon is not available for windows"),
        (CAST, {"name": "it_pre"}, "a preset named 'it' has the function lanewise_it_pre_run too"),
        (CAST, {"name": "it_post"}, "cannot end in _post"),
        (CAST, {"frame": FRAME}, "frame and heads are for a preset"),
        (CAST, {"folder": None}, "folder must be a path"),
        (cast.Request(CAST.inputs, [FRAME], CAST.params), {}, "^cast: "),
        (b"{}", {}, "source must be a Model, a Preset or an operation's Request, got bytes"),
        ("yolov8", {"heads": HEAD, "max_frame": (640, 0)}, r"max_frame must be \(width, height\), each from 1"),
        ("yolov8", {"heads": HEAD, "max_frame": (640, 480), "frame": FRAME}, "give one"),
        ("yunet", {"heads": HEAD}, "canvas follows the frame, but heads describe only one"),
        ("yolov8", {"frame": FRAME}, "this preset needs heads"),
        ("yolov8", {"frame": (48, 64), "heads": HEAD}, r"frame must be a TensorSpec or a list of them, got \(48, 64\)"),
        ("yolox", {"frame": FRAME, "heads": HEAD}, "^boxdecode: "),
        ("imagenet", {"frame": FRAME, "heads": HEAD}, "has no decoder"),
        (
            "superpoint",
            {"frame": FRAME, "heads": [lw.TensorSpec((1, depth, 6, 8), "float32") for depth in (65, 32)]},
            "the heads cover 64 by 48",
        ),
    ],
)
def test_a_refused_export_writes_nothing(tmp_path, source, options, message):
    source = lw.preset(source, source="rgb") if isinstance(source, str) else source
    with pytest.raises(lw.Error, match=message):
        lw.export(source, **{"folder": tmp_path / "out", "name": "it", "tier": "avx2", **options})
    assert contents(tmp_path) == {}


def test_a_full_disk_keeps_the_earlier_export_and_leaves_no_new_folder(tmp_path, monkeypatch):
    lw.export(CAST, tmp_path, name="it", tier="avx2", system="linux")
    (tmp_path / "notes.txt").write_text("mine")
    before, write_bytes = contents(tmp_path), Path.write_bytes

    def fill_up(path, data):
        write_bytes(path, data[:10] if path.suffix == ".o" else data)
        if path.suffix == ".o":
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        for folder in (tmp_path, tmp_path / "new" / "folder"):
            with pytest.raises(lw.InvalidRequest, match=r"cannot write to .*: No space left on device"):
                lw.export(CAST, folder, name="it", tier="neon", system="linux")
    assert contents(tmp_path) == before
    lw.export(CAST, tmp_path, name="it", tier="neon", system="linux")
    assert {path.suffix for path, data in contents(tmp_path).items() if before[path] != data} == {".h", ".o"}


def test_what_is_in_the_way_is_kept(tmp_path):
    (tmp_path / "lanewise_it.o").mkdir()
    (tmp_path / "file").write_text("mine")
    before = contents(tmp_path)
    for folder, message in [(tmp_path, "is in the way"), (tmp_path / "file", "it is a file, not a folder")]:
        with pytest.raises(lw.InvalidRequest, match=message):
            lw.export(CAST, folder, name="it", tier="avx2", system="linux")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("lanewise_it.h", "int my_own(void);", "was not written by an export"),
        ("lanewise_it.cmake", "project(mine)", "was not written by an export"),
        ("lanewise_it_pre.h", "lanewise_status lanewise_it_pre_run(\n", "belongs to the export 'it_pre'"),
    ],
)
def test_a_file_of_someone_else_is_never_replaced(tmp_path, file, text, message):
    (tmp_path / file).write_text(text)
    (tmp_path / "lanewise_it_pre.o").write_text("code")
    before = contents(tmp_path)
    with pytest.raises(lw.InvalidRequest, match=message):
        lw.export(lw.preset("imagenet", source="rgb"), tmp_path, name="it", tier="avx2", system="linux", frame=FRAME)
    assert contents(tmp_path) == before


def test_exporting_again_leaves_no_object_of_the_earlier_export_and_all_of_any_other(tmp_path):
    preset, options = lw.preset("imagenet", source="rgb"), {"tier": "avx2", "system": "linux", "frame": FRAME}
    neighbour = lw.export(preset, tmp_path, name="it_pre", **options)
    lw.export(preset, tmp_path, name="it", **options)
    files = lw.export(CAST, tmp_path, name="it", tier="avx2", system="windows")
    assert sorted(tmp_path.iterdir()) == sorted(neighbour + files)
