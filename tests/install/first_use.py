"""Uses each part of an installed Lanewise once. It imports only what the package itself requires."""

import sys
from importlib import resources
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise import lang, ptx
from lanewise.authoring.cpython import layouts_hold


def detect(**where):
    frame = np.full((90, 160, 3), (10, 20, 30), np.uint8)
    tensor, geometry = lw.Preprocess(source="bgr", width=64, height=64, fit="letterbox", pad=114, **where)(frame)
    assert tensor[0, :, 32, 32].tolist() == [30, 20, 10] and tensor[0, :, 0, 0].tolist() == [114] * 3

    head = np.zeros((1, 6, 84), np.float32)
    head[0, :, 7] = 32, 32, 16, 8, 0, 0.75
    found = lw.BoxDecoder("yolov8", **where)([head], geometry)
    assert (found.xyxy.tolist(), found.class_id.tolist()) == ([[60, 35, 100, 55]], [1])


@lang.kernel
def swap_neighbours(values: lang.Ptr[lang.f32]) -> None:
    lane = ptx.sreg("%laneid")
    values[lane] = ptx.op("shfl.sync.bfly.b32")(values[lane], 1, 31, -1)


def main():
    assert Path(lw.__file__).is_relative_to(sys.prefix)
    assert resources.files(lw).joinpath("py.typed").is_file()
    assert layouts_hold(), "calls would take the slower path"
    for name in lw.__all__:
        getattr(lw, name)

    detect()
    with lw.Runtime(threads=2) as runtime:
        detect(runtime=runtime)
        assert runtime.counters().succeeded == 2
    assert lw.cast(np.float32([1.5, 1000]), "float8_e4m3fn", saturate=True).astype(np.float32).tolist() == [1.5, 448]

    preset = lw.preset("yolox", source="nv12")
    preset.save("preset.json")
    assert lw.Preset.load("preset.json") == preset

    text, values = swap_neighbours.ptx(arch="sm_80"), np.arange(32, dtype=np.float32)
    ptx.check(ptx.parse(text))
    assert "swap_neighbours" in ptx.transpile(text)
    ptx.emulate(text, grid=1, block=32, args=[values])
    assert values.tolist() == [lane ^ 1 for lane in range(32)]
    Path("kernel.ptx").write_text(text)


if __name__ == "__main__":
    main()
