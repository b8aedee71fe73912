"""One exported `preprocess` gives Python's tensor and geometry for every frame, and refuses what it cannot take."""

import ctypes
from typing import get_args

import numpy as np
import pytest

import lanewise as lw
from lanewise.models.catalog import CATALOG
from lanewise.stages.pixels.frames import Format
from tests.export.library import Library, Threads, fields_of, pool_of
from tests.export.test_entry import INVALID_BINDING
from tests.export.toolchain import TIER
from tests.harness.guards import Guarded

full = pytest.mark.full
MAX_FRAME = 701, 530
LETTERBOX = {"width": 96, "height": 64, "fit": "letterbox", "pad": 114, "scale": 1 / 255}
PLANAR = ("nv12", "nv21", "nv16", "i420", "p010")


def shapes_of(source, width, height, is_stacked):
    rows, samples = height if source == "nv16" else (height + 1) // 2, (width + 1) // 2
    if is_stacked:
        return [(height + rows, width)]
    if source in PLANAR:
        return [(height, width), *([(rows, samples)] * 2 if source == "i420" else [(rows, samples, 2)])]
    return [(height, width, {"gray": 1, "gray16": 1, "yuyv": 2, "uyvy": 2}.get(source, len(source)))]


def random_planes(random, source, width, height, is_stacked, side):
    """Each has its own padding, may be bottom up, and lies against a guard page."""
    dtype = np.dtype("uint16" if source in ("gray16", "p010") else "uint8")
    planes = []
    for shape in shapes_of(source, width, height, is_stacked):
        pixels = random.integers(0, np.iinfo(dtype).max + 1, shape, dtype)
        stride = pixels.strides[0]
        if not (is_stacked and source == "i420"):
            stride = (stride + dtype.itemsize * int(random.choice([0, 1, 7, 64]))) * int(random.choice([1, 1, -1]))
        planes.append(Guarded(lw.TensorSpec(shape, dtype, (stride, *pixels.strides[1:])), side, pixels))
    return planes


def sizes(random, largest, count):
    width, height = largest
    corners = [(w, h) for w in (1, 2, 3, width) for h in (1, 2, 3, height)]
    return corners + [tuple(np.exp(random.uniform(0, np.log(largest))).astype(int).tolist()) for _ in range(count)]


def check_sizes(folder, pre, largest=MAX_FRAME, count=30):
    library, source = Library(lw.Preset(pre=pre), folder, max_frame=largest), pre.settings["source"]
    random = np.random.default_rng(0)
    compared = 0
    for number, (width, height) in enumerate(sizes(random, largest, count)):
        side = ("start", "end")[number % 2]
        is_stacked = source in PLANAR and number % 3 == 0
        if is_stacked or source in ("yuyv", "uyvy"):
            width, height = max(width & -2, 2), max(height & -2, 2)
        memory = random_planes(random, source, width, height, is_stacked, side)
        planes = [each.array for each in memory]
        try:
            tensor, geometry = pre(planes if len(planes) > 1 else planes[0])
        except lw.InvalidRequest:
            call = library.preprocess(planes, width, height, np.empty(1, np.float32))
            code, message = call.run()
            assert code == INVALID_BINDING and "tensor" not in message and call.wrote_nothing()
            continue
        written = library.preprocess(planes, width, height, tensor, side=side).succeed()
        assert written["geometry"].tolist() == fields_of(geometry), (width, height)
        assert written["tensor"].tobytes() == tensor.tobytes(), (width, height)
        compared += 1
    assert compared > count // 2
    return library


@pytest.mark.parametrize(
    "source", [each if each == "nv12" else pytest.param(each, marks=full) for each in get_args(Format)]
)
def test_every_format_at_any_size_and_stride(tmp_path, source):
    window = {"window": (100, 60000)} if source == "gray16" else {}
    check_sizes(tmp_path, lw.Preprocess(source=source, **LETTERBOX, **window))


def _distinct_presets():
    ways = {}
    for name, (pre, _) in CATALOG.items():
        rule = [pre.get(key) for key in ("fit", "resize", "size_rounding", "align", "multiple")]
        ways.setdefault((*rule, "short_side" in pre), name)
    return list(ways.values())


@full
@pytest.mark.parametrize("name", _distinct_presets())
def test_every_presets_fit_and_filter_at_any_size(tmp_path, name):
    check_sizes(tmp_path, lw.preset(name, source="bgr").pre, largest=(4096, 1200), count=12)


@full
@pytest.mark.parametrize(
    "keywords",
    [
        {**LETTERBOX, "multiple": 32, "layout": "nhwc", "dtype": "int8", "quant": (1 / 255, -128)},
        {**LETTERBOX, "resize": "pil_lanczos", "size_rounding": "floor"},
        {**LETTERBOX, "resize": "cubic", "fit": "crop", "align": "center_floor", "dtype": "float16"},
        {"width": 300, "height": 200, "fit": "pad", "resize": "nearest"},
        {"width": 2, "height": 1, "resize": "torch_bicubic"},
        {"short_side": 100, "multiple": 28, "patch": 14, "patch_group": 2, "resize": "area", "size_rounding": "ceil"},
    ],
)
def test_other_canvases_at_any_size(tmp_path, keywords):
    check_sizes(tmp_path, lw.Preprocess(source="nv12", **keywords))


@full
def test_place_tells_the_canvas_before_there_is_a_tensor(tmp_path):
    pre = lw.preset("yunet", source="bgr").pre
    place, geometry = Library(lw.Preset(pre=pre), tmp_path).function("place"), (ctypes.c_int32 * 10)()
    assert place(333, 65, geometry).code == 0 and geometry[:] == [352, 96, 0, 0, 333, 65, 0, 0, 333, 65]
    assert b"width must be from 1 to 4096" in place(4097, 65, geometry).message


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    pre = lw.Preprocess(source="nv12", **LETTERBOX)
    return pre, Library(lw.Preset(pre=pre), tmp_path_factory.mktemp("camera"), max_frame=(3840, 2160))


def call_for(camera, width, height, threads=None):
    pre, library = camera
    frame = np.random.default_rng(1).integers(0, 256, (height * 3 // 2, width), np.uint8)
    tensor, _ = pre(frame)
    call = library.preprocess([frame], width, height, tensor, threads)
    call.frame, call.expected = frame, tensor
    return call


def test_the_callers_threads_give_the_same_bits(camera):
    tasks = []
    call = call_for(camera, 3840, 2160, pool_of(3, tasks))
    assert call.succeed()["tensor"].tobytes() == call.expected.tobytes() and tasks == [3]


def test_a_pool_that_runs_no_task_loses_no_rows(camera):
    idle = pool_of(4, [])
    idle.parallel_for = type(idle.parallel_for)(lambda *_: None)
    call = call_for(camera, 3840, 2160, idle)
    assert call.succeed()["tensor"].tobytes() == call.expected.tobytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 0}, "width must be from 1 to 3840"),
        ({"width": -64}, "width must be from 1 to 3840"),
        ({"height": 2162}, "height must be from 1 to 2160; for more, export with a larger max_frame"),
        ({"width": 63}, "nv12 in one buffer needs an even width"),
        ({"height": 47}, "nv12 in one buffer needs an even height"),
        ({"stride": 63}, "stride is less than a row"),
        ({"stride": -(2**63)}, "stride must be within"),
        ({"stride": 65}, "less than the rows of all planes need"),
        ({"bytes": 64 * 72 - 1}, "less than the rows of all planes need"),
        ({"bytes": 64 * 48 - 1}, "planes[0].bytes is less than its rows need"),
        ({"data": None}, "planes[0].data is a null pointer"),
    ],
)
def test_a_wrong_frame_is_named_and_nothing_is_written(camera, changes, message):
    call = call_for(camera, 64, 48)
    frame = call.arguments["frame"]
    for name, value in changes.items():
        setattr(frame if name in ("width", "height") else frame.planes[0], name, value)
    code, text = call.run()
    assert code == INVALID_BINDING and message in text and call.wrote_nothing()


def test_a_wrong_buffer_is_named_and_nothing_is_written(camera):
    call = call_for(camera, 64, 48)
    given = call.arguments
    mistakes = {
        "frame is a null pointer": {"frame": None},
        "tensor is a null pointer": {"tensor": None},
        "geometry is a null pointer": {"geometry": None},
        "tensor must start on a multiple of 4 bytes": {"tensor": given["tensor"] + 1},
        "tensor must hold 73728 bytes": {"tensor_bytes": 73727},
        "scratch must hold LANEWISE_IT_SCRATCH_FOR(threads) bytes": {"scratch_bytes": given["scratch_bytes"] - 1},
        "scratch must hold": {"threads": pool_of(2, [])},
        "threads->count must be from 1 to 1024": {"threads": Threads(0)},
        "threads->parallel_for is a null pointer": {"threads": Threads(2)},
        "tensor overlaps frame->planes[1]": {"tensor": call.frame[-1].ctypes.data},
        "geometry overlaps tensor": {"geometry": given["tensor"] + 73724},
        "scratch overlaps tensor": {"scratch": given["tensor"]},
    }
    for message, changes in mistakes.items():
        code, text = call.run(**changes)
        assert code == INVALID_BINDING and message in text and call.wrote_nothing(), (message, text)


@full
def test_padded_i420_in_one_buffer_is_refused_as_ambiguous(tmp_path):
    library = Library(lw.Preset(pre=lw.Preprocess(source="i420", **LETTERBOX)), tmp_path)
    frame = np.zeros((72, 80), np.uint8)[:, :64]
    assert "in two ways" in library.preprocess([frame], 64, 48, np.empty(3 * 96 * 64, np.float32)).run()[1]


def test_the_callers_rounding_mode_changes_nothing_and_is_kept(camera):
    call, libm = call_for(camera, 1002, 334), ctypes.CDLL("libm.so.6")
    downward = 0x800000 if TIER == "neon" else 0x400
    libm.fesetround(downward)
    try:
        answer, mode = call.run(), libm.fegetround()
    finally:
        libm.fesetround(0)
    assert (answer, mode) == ((0, ""), downward)
    assert call.written["tensor"].array.tobytes() == call.expected.tobytes()
