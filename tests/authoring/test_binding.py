"""The binding rules, on the native path and on the Python one."""

import array
import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise.authoring import abi, cpython, entry
from lanewise.contract.binding import check_binding
from lanewise.contract.dtypes import ITEM_BYTES, numpy_dtype
from tests.authoring import sample


class Subclass(np.ndarray):
    """The native entry takes only plain arrays, so this one goes the Python way."""


@pytest.fixture(params=["native", "python"])
def execute(request):
    def seen(arrays):
        return [each.view(Subclass) for each in arrays] if request.param == "python" else arrays

    return lambda plan, inputs, outputs: sample.execute(plan, seen(inputs), seen(outputs))


def natively_accepted(plan, inputs, outputs):
    launch, addresses = sample.OPERATION.launch_of(plan), np.zeros(len(plan.ports), np.uint64)
    status = entry.native_entry().bind(launch.descriptor, inputs, outputs, addresses)
    assert status == abi.NOT_ACCEPTED or addresses.tolist() == [each.ctypes.data for each in (*inputs, *outputs)]
    return status == 0


def matrix(rows=3, columns=4):
    return np.arange(rows * columns, dtype=np.float32).reshape(rows, columns).copy()


def doubled(execute, x, y):
    expected = x * 2
    execute(sample.plan_for(sample.double, [x], [y]), [x], [y])
    return np.array_equal(y, expected)


def test_plain_arrays_take_the_native_path():
    x, y = matrix(), matrix()
    plan = sample.plan_for(sample.double, [x], [y])
    assert cpython.layouts_hold()
    assert natively_accepted(plan, [x], (y,))
    assert not natively_accepted(plan, [x.view(Subclass)], [y])


def test_calls_work_where_the_interpreter_lays_its_objects_out_otherwise(monkeypatch):
    monkeypatch.setattr(cpython, "WRITEABLE", 1 << 20)
    fallback = entry.native_entry.__wrapped__()
    x, y = matrix(), matrix()
    plan = sample.plan_for(sample.double, [x], [y])
    launch = sample.OPERATION.launch_of(plan)
    launch.execute = fallback.execute
    assert launch.execute(launch.descriptor, [x], [y], None) == abi.NOT_ACCEPTED
    sample.execute(plan, [x], [y])
    assert (y == 2 * x).all()


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (matrix().astype("int32"), "must have dtype float32, got int32"),
        (matrix().astype(">f4"), "must have dtype float32, got >f4"),
        (matrix(4, 3), r"must have shape \(3, 4\), got \(4, 3\)"),
        (matrix()[None], "must have shape"),
        (matrix(4, 3).T, r"must have strides \(16, 4\), got \(4, 12\)"),
        (matrix()[::-1], "must have strides"),
        (np.ndarray((3, 4), "float32", np.zeros(50, np.uint8), 2), "must start on a multiple of 4"),
        (read_only(matrix()), "is read-only"),
    ],
)
def test_a_misfit_is_named_and_not_written(execute, y, message):
    plan, before = sample.plan_for(sample.double, [matrix()], [matrix()]), y.copy()
    with pytest.raises(lw.InvalidBinding, match=f"sample: y0 {message}"):
        execute(plan, [matrix()], [y])
    assert (y == before).all()


def test_the_stride_of_an_axis_of_size_two_counts(execute):
    plan = sample.plan_for(sample.double, [matrix(2, 4)], [matrix(2, 4)])
    with pytest.raises(lw.InvalidBinding, match="x0 must have strides"):
        execute(plan, [matrix(4, 4)[::2]], [matrix(2, 4)])


def test_inputs_may_be_read_only_broadcast_or_reversed(execute):
    for x in (read_only(matrix()), np.broadcast_to(matrix()[1], (3, 4)), matrix()[::-1, ::-1]):
        assert doubled(execute, x, matrix())


def test_the_stride_of_an_axis_of_size_one_or_of_an_empty_tensor_is_ignored(execute):
    plan = sample.plan_for(sample.double, [matrix(1, 4)], [matrix(1, 4)])
    x, y = np.lib.stride_tricks.as_strided(matrix(1, 4), strides=(-7, 4)), matrix(2, 9)[:1, :4]
    execute(plan, [x], [y])
    assert (y == 2 * x).all()
    assert natively_accepted(plan, [x], [y])
    empty = matrix(4, 8)[:0, ::2]
    execute(sample.plan_for(sample.double, [matrix(0, 4)], [matrix(0, 4)]), [empty], [empty])


def test_a_dtype_is_known_after_pickling_and_told_from_every_other():
    arrays = {name: pickle.loads(pickle.dumps(np.zeros(2, numpy_dtype(name)))) for name in ITEM_BYTES}
    for name, x in arrays.items():
        y = x.copy()
        plan = sample.plan_for(sample.nothing, [x], [y])
        assert [other for other in arrays if natively_accepted(plan, [arrays[other]], [y])] == [name]
        for other in arrays.keys() - {name}:
            with pytest.raises(lw.InvalidBinding, match="dtype"):
                check_binding(plan, [arrays[other]], [y])


def test_long_long_is_int64(execute):
    x, y = np.zeros(2, np.longlong), np.zeros(2, np.int64)
    plan = sample.plan_for(sample.nothing, [x], [y])
    execute(plan, [x], [y])
    assert plan.request.inputs == plan.request.outputs


def test_column_halves_neighbours_and_the_declared_in_place_do_not_overlap(execute):
    whole = matrix(4, 8)
    for x, y in [(whole[:, :4], whole[:, 4:]), (whole[:, ::2], whole[:, 1::2]), (whole[:2], whole[2:]), (whole, whole)]:
        assert doubled(execute, x, y)


def test_in_place_needs_the_same_addresses_and_the_declared_ports(execute):
    x, other = matrix(4, 4), matrix(4, 4)
    for inputs, outputs, message in [
        ([x], [x.T], "y0 overlaps x0"),
        ([x[1:]], [x[:-1]], "y0 overlaps x0"),
        ([other, x], [x], "y0 overlaps x1"),
        ([x, x], [x], "y0 overlaps x1"),
        ([other], [x, x], "y1 overlaps y0"),
    ]:
        with pytest.raises(lw.InvalidBinding, match=message):
            execute(sample.plan_for(sample.nothing, inputs, outputs), inputs, outputs)


def test_one_shared_byte_at_either_end_is_an_overlap(execute):
    memory = np.zeros(7, np.uint8)
    for x, y in [(memory[:4], memory[3:]), (memory[3:], memory[:4])]:
        with pytest.raises(lw.InvalidBinding, match="overlaps"):
            execute(sample.plan_for(sample.nothing, [x], [y]), [x], [y])


def test_overlap_is_refused_exactly_when_an_element_is_shared():
    random, verdicts = np.random.default_rng(0), set()
    cells = np.arange(48, dtype=np.int16).reshape(8, 6)

    def view():
        cuts = [slice(*sorted(random.integers(n + 1, size=2))) for n in cells.shape]
        return cells[tuple(cuts)][:: random.choice([1, -1, 2]), :: random.choice([1, -1, 2])]

    for _ in range(1500):
        inputs, y = [np.zeros(1, np.int16), view()], view()
        plan, shared = sample.plan_for(sample.nothing, inputs, [y]), np.isin(y, inputs[1]).any()
        verdicts.add((shared, natively_accepted(plan, inputs, [y])))
        if shared:
            with pytest.raises(lw.InvalidBinding, match="overlaps"):
                sample.execute(plan, inputs, [y])
        else:
            sample.execute(plan, inputs, [y])
    assert verdicts == {(True, False), (False, True), (False, False)}


def test_buffers_are_read_and_written_without_a_copy():
    source, target = array.array("f", range(12)), bytearray(48)
    x, y = (memoryview(buffer).cast("B").cast("f", (3, 4)) for buffer in (source, target))
    plan = sample.plan_for(sample.double, [x], [y])
    sample.execute(plan, [x.toreadonly()], [y])
    assert target == (2 * matrix()).tobytes()
    with pytest.raises(lw.InvalidBinding, match="y0 is read-only"):
        sample.execute(plan, [x], [y.toreadonly()])


def test_a_numpy_scalar_is_an_input_but_never_an_output():
    assert lw.cast(np.float32(1.5), "float16") == 1.5
    with pytest.raises(lw.InvalidBinding, match="read-only"):
        lw.cast(np.float32(1.5), "float16", out=np.float16(0))
