"""examples/onnxruntime-cpp, built as its CMakeLists.txt says."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lanewise as lw
from lanewise.cli import main
from tests.export.toolchain import TIER, build_with_cmake, compiler, run_program
from tests.test_docs import ROOT


@pytest.mark.full
def test_photos_of_three_sizes_give_pythons_exact_boxes_with_one_export(tmp_path, monkeypatch, models):
    file = "yolo11n_person_640_qdq.onnx"
    if not (prefix := os.environ.get("LANEWISE_TEST_ONNXRUNTIME")):
        pytest.skip("set LANEWISE_TEST_ONNXRUNTIME to a folder whose include/ has ONNX Runtime's C++ headers")
    compiler("CXX")
    project = shutil.copytree(ROOT / "examples/onnxruntime-cpp", tmp_path / "project")
    monkeypatch.chdir(project)
    # Another build of the engine may round differently, so the program gets the one in Python's wheel.
    (library,) = Path(pytest.importorskip("onnxruntime").__file__).parent.glob("capi/libonnxruntime.so.*")
    Path("lib").mkdir()
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        Path("lib", name).symlink_to(library)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", f"{project}:{prefix}")
    options = f"--source rgb --name detector --tier {TIER} --output exports"
    assert main(["export", "--model", str(models / file), *options.split()]) == 0
    program = build_with_cmake(project) / "detect"
    photo = Image.fromarray(pytest.importorskip("skimage.data").astronaut())
    photos = {f"{width}.ppm": photo.resize((width, height)) for width, height in [(1920, 1080), (640, 480), (333, 501)]}
    for name, each in photos.items():
        each.save(name)
    for score, iou in [(0.25, 0.45), (0.02, 0.9)]:
        model = lw.Model(models / file, score=score, iou=iou)
        output = run_program(program, models / file, str(score), str(iou), *photos).decode()
        for name, each in photos.items():
            rows = [
                row.split() for row in re.findall(rf"(?m)^{name}: (.*)", re.sub(r"class|, score|, box", "", output))
            ]
            found = model(each)
            assert len(found) > 0
            np.testing.assert_array_equal(np.float32(rows), np.c_[found.class_id, found.score, found.xyxy])
