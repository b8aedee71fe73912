"""`preprocess` and `decode` for each system: in a C program where one can run, and else through the linker."""

import os
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.codegen.symbols import undefined_symbols
from tests.export.cases import floats, pixels
from tests.export.library import fields_of
from tests.export.test_consumers import CONSUMER
from tests.export.toolchain import STRICT, TIER, compiler, run_program, succeed, tool

pytestmark = pytest.mark.full

PRESET = lw.preset("yolox", source="nv12", width=96, height=64, activation="sigmoid")
HEAD = floats(1, 126, 8)
FUNCTIONS = {"lanewise_camera_preprocess", "lanewise_camera_decode"}


def objects_for(folder, system, tier):
    return lw.export(PRESET, folder, name="camera", tier=tier, system=system, heads=lw.TensorSpec.of(HEAD))[2:]


def build(command, folder, system, tier, name="frames"):
    objects = objects_for(folder, system, tier)
    succeed(*command, *STRICT, f"-I{folder}", "-o", folder / name, CONSUMER / "frames.c", *objects, "-lm")
    return folder / name


@pytest.fixture(scope="module")
def records():
    """What frames.c reads, and what Python says that it must write."""
    given = expected = b""
    for width, height, score, iou in [(3840, 2160, 0.25, 0.45), (34, 600, 0.01, 0.1), (640, 480, 0.5, 0.9)]:
        frame = pixels(height * 3 // 2, width)
        tensor, geometry = PRESET.pre(frame)
        found = PRESET.post.replace(score=score, iou=iou)([HEAD], geometry)
        assert len(found)
        given += struct.pack("2i2d", width, height, score, iou) + frame.tobytes() + HEAD.tobytes()
        expected += b"".join(
            each.tobytes() for each in (np.int32(fields_of(geometry)), tensor, found.xyxy, found.score)
        )
    return given, expected


@pytest.mark.parametrize(("variable", "tier"), [("CXX", TIER), ("CC", "neon" if TIER == "neon" else "baseline")])
def test_a_linux_program_gets_pythons_bits(tmp_path, records, variable, tier):
    assert run_program(build(compiler(variable), tmp_path, "linux", tier), stdin=records[0]) == records[1]


def test_an_aarch64_program_gets_pythons_bits_under_qemu(tmp_path, records):
    qemu = shutil.which("qemu-aarch64") or tool("qemu-aarch64-static")
    program = build([tool("aarch64-linux-gnu-gcc"), "-static"], tmp_path, "linux", "neon")
    assert succeed(qemu, program, input=records[0]) == records[1]


def test_a_program_from_mingw_gets_pythons_bits_under_wine(tmp_path, records):
    if not (wine := os.environ.get("LANEWISE_TEST_WINE")):
        pytest.skip("`make test-windows` runs this")
    program = build([tool("x86_64-w64-mingw32-gcc")], tmp_path, "windows", TIER, "frames.exe")
    assert succeed(Path(wine).resolve(), program, input=records[0]) == records[1]


@pytest.mark.parametrize("tier", ["avx2", "neon"])
def test_android_objects_link_with_lld(tmp_path, tier):
    objects = objects_for(tmp_path, "android", tier)
    hardening = ["-z", "force-bti"] if tier == "neon" else ["-z", "cet-report=error"]
    succeed(
        tool("ld.lld"), "-shared", "--fatal-warnings", "-z", "text", *hardening, "-o", tmp_path / "lib.so", *objects
    )
    symbols = succeed(tool("readelf"), "--dyn-syms", "--wide", tmp_path / "lib.so").decode()
    assert set(re.findall(r"FUNC .* (\w+)\n", symbols)) == FUNCTIONS
    assert all(undefined_symbols(each.read_bytes()) <= {"memcpy", "memmove", "memset", "log"} for each in objects)


@pytest.mark.parametrize(("tier", "arch"), [("avx2", "x86_64"), ("neon", "arm64")])
def test_mach_o_objects_link_with_lld(tmp_path, tier, arch):
    options = ["-dylib", "-arch", arch, "-platform_version", "macos", "11.0", "11.0", "-undefined", "dynamic_lookup"]
    library = tmp_path / "lib.dylib"
    succeed(tool("ld64.lld"), *options, "-fatal_warnings", "-o", library, *objects_for(tmp_path, "macos", tier))
    defined = succeed(tool("llvm-nm"), "-gj", "--defined-only", library).decode()
    assert set(defined.split()) == {f"_{name}" for name in FUNCTIONS}
