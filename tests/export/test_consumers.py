"""Real C and C++ programs, built against exports."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.codegen.tiers import TIERS, host_tiers
from lanewise.ops.boxdecode import PROFILES
from tests.export import cases
from tests.export.test_entry import OK, Call, entry_of
from tests.export.toolchain import STRICT, TIER, build_with_cmake, compiler, load_library, run_program, succeed
from tests.test_docs import ROOT, blocks_of, write_files_named_in

CASES = {"cast": cases.CAST, "preproc": cases.PREPROC, "boxdecode": cases.BOXDECODE}
CONSUMER = Path(__file__).parent / "consumer"


def joined(arrays):
    return b"".join(array.tobytes() for array in arrays)


@pytest.mark.full
def test_c_and_cpp_get_pythons_bits_from_three_moved_exports_in_one_program(tmp_path):
    for name, case in CASES.items():
        lw.export(case.request, tmp_path / "first place", name=name, tier=TIER)
    project = shutil.copytree(CONSUMER, tmp_path / "projet à part")
    (tmp_path / "first place").rename(project / "moved exports")
    build = build_with_cmake(project)
    assert cases.BOXDECODE.expected()[4][0, 0] > 10
    for name, case in CASES.items():
        for program in ("in_c", "in_cpp"):
            assert run_program(build / program, name, stdin=joined(case.inputs)) == joined(case.expected())


MAIN = """
#include <stdio.h>
#include "lanewise_camera.h"

lanewise_status detect(const void *, size_t, int, int, int);
static unsigned char input[1 << 22];
static float head[1 << 18];
static size_t head_bytes;

const float *run_model(const float *tensor, size_t *bytes) { return *bytes = head_bytes, head; }

int main(void) {
    size_t bytes = fread(input, 1, 2048 * 1620, stdin);
    head_bytes = fread(head, 1, sizeof head, stdin);
    return detect(input, bytes, 1920, 1080, 2048).code || detect(input, bytes, 640, 480, 2048).code;
}
"""


def test_the_manuals_program_finds_what_the_model_finds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = {block.info[0]: block.body for block in reversed(blocks_of((ROOT / "docs/export.md").read_text()))}
    for name, text in (("CMakeLists.txt", blocks["cmake"]), ("detect.c", blocks["c"]), ("main.c", MAIN)):
        Path(name).write_text(text)
    write_files_named_in("")
    model, frame = lw.Model("yolo11n.onnx", source="nv12"), np.full((1620, 2048), 150, np.uint8)
    lw.export(model, "exports", name="camera", tier=TIER)
    lines = []
    for width, height in ((1920, 1080), (640, 480)):
        found = model(frame[: height * 3 // 2, :width])
        for class_id, score, box in zip(found.class_id, found.score, found.xyxy, strict=True):
            lines.append(f"{model.labels[class_id]} {score:.2f}: {' '.join(f'{side:.0f}' for side in box)}")
    heads = model._infer(model.preset.pre(frame)[0])
    output = run_program(build_with_cmake(tmp_path) / "detect", stdin=joined([frame, *heads]))
    assert output.decode().splitlines() == lines != []


@pytest.mark.full
def test_a_preset_for_one_frame_size_gives_two_entries_with_pythons_bits(tmp_path):
    frame, head = cases.pixels(135, 160), cases.floats(1, 126, 8)
    pre, post = preset = lw.preset("yolox", source="nv12", width=96, height=64, activation="sigmoid")
    specs = {"frame": lw.TensorSpec.of(frame), "heads": lw.TensorSpec.of(head)}
    library = load_library(lw.export(preset, tmp_path, name="it", tier=TIER, **specs)[2:])
    first = Call(cases.case("preproc", frame, **pre.settings, placement=True).request, [frame])
    assert first.run(entry_of(library, "it_pre")) == (OK, "")
    inputs = [head, first.results[1]]
    second = Call(
        cases.case("boxdecode", *inputs, **post.settings, width=96, height=64, placement=True).request, inputs
    )
    assert second.run(entry_of(library, "it_post")) == (OK, "")
    tensor, geometry = pre(frame)
    found = post([head], geometry)
    assert len(found) and joined([first.results[0], second.results[0][0, : len(found)]]) == joined([tensor, found.xyxy])


@pytest.mark.parametrize(("variable", "language", "standard"), [("CC", "c", "c99"), ("CXX", "c++", "c++11")])
def test_a_profiles_names_stay_text_in_a_header_that_stands_alone(tmp_path, variable, language, standard):
    awkward = 'Kopf "groß" */ not C /* ??/\n#error 100%s \\'
    profile = PROFILES["yolov8"]
    profile = profile.replace(name=awkward, outputs=(profile.outputs[0].replace(name=awkward), *profile.outputs[1:]))
    request = cases.case("boxdecode", cases.floats(1, 6, 84), profile=profile, width=64, height=64).request
    header, cmake, _ = lw.export(request, tmp_path, name="stdint", tier=TIER)
    assert "Kopf" in header.read_text() and "Kopf" not in cmake.read_text()
    (source := tmp_path / "source").write_text(f'#include "{header.name}"\n' * 2)
    succeed(*compiler(variable), "-x", language, f"-std={standard}", *STRICT, "-fsyntax-only", f"-I{tmp_path}", source)


def test_a_header_for_another_architecture_says_so(tmp_path):
    other = "neon" if TIER != "neon" else "avx2"
    header, *_ = lw.export(cases.CAST.request, tmp_path, name="cast", tier=other, system="linux")
    finished = subprocess.run([*compiler(), "-fsyntax-only", header], capture_output=True, text=True)
    assert finished.returncode != 0 and f"was exported for the tier {other}, which needs Linux on" in finished.stderr


@pytest.mark.full
@pytest.mark.parametrize("tier", [name for name, tier in TIERS.items() if tier.family == "x86"])
def test_older_processors_run_or_refuse_a_tier(tmp_path, tier):
    qemu = shutil.which("qemu-x86_64") or shutil.which("qemu-x86_64-static")
    if not qemu or host_tiers()[0].family != "x86":
        pytest.skip("needs qemu-x86_64 on an x86 host")
    files = [file for name, case in CASES.items() for file in lw.export(case.request, tmp_path, name=name, tier=tier)]
    objects, program = [file for file in files if file.suffix == ".o"], tmp_path / "consumer"
    succeed(*compiler(), f"-I{tmp_path}", "-o", program, CONSUMER / "consumer.c", *objects, "-lm")
    tiers_of = {"Opteron_G1": [], "core2duo": [], "Nehalem": ["baseline"], "IvyBridge": ["baseline"]}
    tiers_of |= {"Haswell": ["baseline", "avx2"], "Haswell,-xsave": ["baseline"], "Haswell,-abm": ["baseline"]}
    for processor, tiers in tiers_of.items():
        command = [qemu, "-cpu", processor, program, "preproc"]
        finished = subprocess.run(command, input=joined(cases.PREPROC.inputs), capture_output=True, timeout=60)
        if tier in tiers:
            assert (finished.returncode, finished.stdout) == (0, joined(cases.PREPROC.expected())), processor
        else:
            assert finished.returncode == 2 and f"lacks the tier {tier}".encode() in finished.stderr, processor
