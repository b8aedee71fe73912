"""Calls `lanewise_NAME_preprocess` and `_decode` through ctypes, with the structs and sizes that the header states."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, byref, c_double, c_int32, c_int64, c_size_t, c_void_p

import numpy as np

import lanewise as lw
from lanewise.contract.geometry import PLACEMENT_FIELDS
from tests.export.test_entry import Status
from tests.export.toolchain import TIER, compiler, load_library
from tests.harness.guards import FILLER, Guarded

GEOMETRY = ("width", "height", *PLACEMENT_FIELDS)
OUTPUT_TOO_SMALL = 4
ParallelFor = CFUNCTYPE(None, c_void_p, c_int32, CFUNCTYPE(None, c_void_p, c_int32), c_void_p)


class Plane(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t), ("stride", c_int64))


class Frame(ctypes.Structure):
    _fields_ = (("width", c_int32), ("height", c_int32), ("planes", Plane * 3))


class Head(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t))


class Threads(ctypes.Structure):
    _fields_ = (("count", c_int32), ("parallel_for", ParallelFor), ("user", c_void_p))


def pool_of(count, log):
    """`log` gets the number of tasks of each call."""

    def parallel_for(user, tasks, task, job):
        log.append(tasks)
        with ThreadPoolExecutor(tasks) as pool:
            list(pool.map(lambda index: task(job, index), range(tasks)))

    return Threads(count, ParallelFor(parallel_for))


def guarded(shape, dtype="uint8", side="end"):
    return Guarded(lw.TensorSpec(shape, dtype), side)


def address(memory):
    return memory.array.ctypes.data


class Call:
    """Valid arguments by name, for a test to spoil. What is written lies against guard pages."""

    def __init__(self, function, written, **arguments):
        self._function = function
        self.written = written
        self.arguments = arguments

    def run(self, **changes):
        arguments = []
        for name, value in (self.arguments | changes).items():
            if isinstance(value, ctypes.Structure | ctypes.Array):
                arguments.append(byref(value))
            else:
                arguments.append((c_double if name in ("score", "iou") else c_size_t)(value or 0))
        status = self._function(*arguments)
        return status.code, status.message.decode()

    def succeed(self):
        assert self.run() == (0, "")
        assert all(each.padding_is_untouched() for each in self.written.values())
        return {name: memory.array for name, memory in self.written.items()}

    def wrote_nothing(self):
        return all((each.snapshot() == FILLER).all() for each in self.written.values())


class Library:
    def __init__(self, source, folder, tier=TIER, **options):
        compiler()
        header, _, *objects = lw.export(source, folder, name="it", tier=tier, **options)
        self.header = header.read_text()
        self._library = load_library(objects)

    def function(self, verb):
        function = self._library[f"lanewise_it_{verb}"]
        function.restype = Status
        return function

    def _workspace(self, threads, side):
        fixed, each = re.search(r"SCRATCH_FOR\(threads\) \((\d+) \+ .* \* (\d+)\)", self.header).groups()
        scratch = guarded((int(fixed) + (threads.count if threads else 1) * int(each),), side=side)
        return scratch, {"scratch": address(scratch), "scratch_bytes": scratch.array.nbytes, "threads": threads}

    def preprocess(self, planes, width, height, tensor_like, threads=None, side="end"):
        frame = Frame(width, height)
        for plane, array in zip(frame.planes, planes, strict=False):
            low, high = np.lib.array_utils.byte_bounds(array)
            plane.data, plane.bytes, plane.stride = array.ctypes.data, high - low, array.strides[0] * (len(array) > 1)
        tensor, geometry = guarded(tensor_like.shape, tensor_like.dtype, side), guarded((10,), "int32", side)
        scratch, workspace = self._workspace(threads, side)
        return Call(
            self.function("preprocess"),
            {"tensor": tensor, "geometry": geometry, "scratch": scratch},
            frame=frame,
            tensor=address(tensor),
            tensor_bytes=tensor.array.nbytes,
            geometry=address(geometry),
            **workspace,
        )

    def decode(self, outputs, geometry, pixels=None, threads=None, **thresholds):
        """`pixels` is the shape and dtype of the masks or the map."""
        heads = (Head * len(outputs))(*[Head(each.ctypes.data, each.nbytes) for each in outputs])
        fields = (c_int32 * 10)(*fields_of(geometry))
        arguments, written = {"heads": heads, "head_count": len(outputs), "geometry": fields, **thresholds}, {}
        if self.results_dtype:
            written["results"] = guarded((self.results_dtype.itemsize,))
            arguments["results"] = address(written["results"])
        if pixels:
            written["pixels"] = guarded(*pixels)
            arguments |= {"pixels": address(written["pixels"]), "pixel_bytes": written["pixels"].array.nbytes}
        written["scratch"], workspace = self._workspace(threads, "end")
        return Call(self.function("decode"), written, **arguments, **workspace)

    @property
    def results_dtype(self):
        if not (struct := re.search(r"(?s)_results \{(.*?)\}", self.header)):
            return None
        members = []
        for type, name, sides in re.findall(r"(\w+) (\w+)(.*);", struct[1]):
            shape = tuple(map(int, re.findall(r"\d+", sides)))
            members.append((name, "float32" if type == "float" else type.removesuffix("_t"), shape))
        return np.dtype(members, align=True)

    def results(self, call):
        return call.written["results"].array.view(self.results_dtype)[0]


def fields_of(geometry):
    return [getattr(geometry, name) for name in GEOMETRY]


def mask_pixels(found):
    """Each mask's window, end to end."""
    return np.concatenate([np.empty(0, bool), *[mask.ravel() for mask in found.masks]])


def assert_same_rows(results, found):
    """The C struct has every array of Python's result, bit for bit."""
    count = results["count"]
    assert (count, results["truncated"], results["dropped"]) == (len(found), found.truncated, found.dropped)
    own_names = {"point_descriptors": "descriptors"}
    for name in results.dtype.names:
        if results[name].shape:
            wanted = found.masks.window if name == "mask_window" else getattr(found, own_names.get(name, name))
            assert results[name][:count].tobytes() == wanted.tobytes(), name
