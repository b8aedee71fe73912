import numpy as np
import pytest

import lanewise as lw
from lanewise.ops import quant
from tests import harness
from tests.ops.quant import reference
from tests.ops.quant.values import AXES, CODES, near_every_step


def check(x, scale, zero_point, dtype, outputs=None, builds=harness.WIDEST, **options):
    params = quant.Params(scale=scale, zero_point=zero_point, dtype=dtype, **options)
    (q,) = harness.run(quant, [x], params, outputs, builds=builds)
    harness.assert_same_bits(q, reference.quantize(x, scale, zero_point, dtype, **options))


def test_face():
    params = quant.Params(scale=(0.5, 2), zero_point=1, axis=0, dtype="int8")
    harness.check_module_api(quant, [np.float32([[1, 2, 3], [4, 5, 6]])], params)


@pytest.mark.parametrize(("dtype", "rounding"), [("int8", "nearest"), ("uint16", "down")])
def test_every_tier_gives_the_true_quotient(dtype, rounding):
    check(near_every_step(0.02), 0.02, 3, dtype, builds=harness.EVERY_BUILD, rounding=rounding)


@pytest.mark.parametrize(
    ("dtype", "rounding"), [("uint8", "nearest"), ("int16", "nearest"), ("int8", "up"), ("uint8", "toward_zero")]
)
def test_zero_points_at_either_limit(dtype, rounding):
    limits = np.iinfo(dtype)
    for zero_point in (limits.min, limits.max):
        check(near_every_step(0.3), 0.3, zero_point, dtype, rounding=rounding)


def test_a_value_near_a_tie_is_exact_when_no_neighbour_forces_a_division():
    rng = np.random.default_rng(0)
    extremes = [1e-45, 1e-39, 2.0**-125, 2.0**125, 2.0**127, 3.4e38]
    for scale in [*extremes, 1, 1 / 255, np.nextafter(np.float32(2), 0), *np.exp(rng.normal(0, 9, 12))]:
        values = near_every_step(scale, reach=130)
        x = np.zeros((values.size, 64), np.float32)
        x[np.arange(values.size), rng.integers(0, 64, values.size)] = values
        harness.assert_same_bits(lw.quantize(x, scale, -2), reference.quantize(x, scale, -2, "int8"), str(scale))


@pytest.mark.parametrize(("count", "reach"), [(3, 2000), pytest.param(60, 66000, marks=pytest.mark.full)])
def test_16_bit_codes_near_a_tie_are_exact_for_any_scale(count, reach):
    edges = [1e-45, 1e-39, 2.0**-61, 2.0**-60, 2.0**60, 2.0**61, 3.4e38, np.nextafter(np.float32(2), 0)]
    for scale in [*edges, *np.exp(np.random.default_rng(0).normal(0, 9, count))]:
        x = near_every_step(scale, reach)
        for zero_point, dtype in ((0, "uint16"), (32767, "int16")):
            expected = reference.quantize(x, scale, zero_point, dtype)
            harness.assert_same_bits(lw.quantize(x, scale, zero_point, dtype=dtype), expected, str(scale))


@pytest.mark.parametrize("source", ["float16", "bfloat16"])
def test_every_16_bit_input(source):
    check(np.arange(1 << 16, dtype=np.uint16).view(source), 0.037, 100, "uint8")


def test_every_tail_length():
    values = np.random.default_rng(1).standard_normal(1200, np.float32)
    for length in [*range(67), *range(1020, 1090, 7)]:
        check(values[:length], 0.02, 3, "int8", builds=harness.BOUNDS_CHECKED)


@pytest.mark.parametrize(("shape", "axis", "order"), AXES)
def test_each_index_along_an_axis_has_its_own_scale(shape, axis, order):
    rng = np.random.default_rng(2)
    x = rng.standard_normal(shape, np.float32).transpose(order)
    length = x.shape[axis]
    scales, zero_points = rng.uniform(0.005, 0.1, length), rng.integers(-50, 50, length)
    check(x, scales, zero_points, "int8", axis=axis, builds=harness.BOUNDS_CHECKED)
    check(x, scales, 7, "int8", axis=axis, builds=harness.BOUNDS_CHECKED)


def test_a_change_of_layout_rides_along():
    planar = np.random.default_rng(3).standard_normal((3, 33, 21), np.float32)
    check(planar.transpose(1, 2, 0), 0.02, 128, "uint8", builds=harness.EVERY_BUILD)


def test_scalars_and_empty_tensors():
    assert lw.quantize(np.array(2.5, np.float32), 1, 0) == 2
    assert lw.quantize(np.zeros((4, 0), np.float32), [], [], axis=1).shape == (4, 0)


@pytest.mark.parametrize("dtype", CODES)
def test_equals_onnx_runtime(dtype):
    x = near_every_step(0.02)
    x = x[abs(x) < 1e6]
    scale, zero_point = np.float32(0.02), np.array(3, dtype)
    theirs = reference.onnx_runtime("QuantizeLinear", x, scale, zero_point, dtype)
    harness.assert_same_bits(lw.quantize(x, scale, zero_point, dtype), theirs)
    x, scale, zero_point = np.stack([x, x]), np.float32([0.02, 0.04]), np.array([3, 90], dtype)
    theirs = reference.onnx_runtime("QuantizeLinear", x, scale, zero_point, dtype, axis=0)
    harness.assert_same_bits(lw.quantize(x, scale, zero_point, dtype, axis=0), theirs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"scale": scale}, "scale must be finite and above 0") for scale in (0, -1, np.nan, np.inf, 1e39, 1e-46)],
        ({"scale": [1, 0, 1], "axis": 1}, "scale must be finite"),
        ({"scale": [1, 2, 3]}, "scale must be one number unless `axis`"),
        ({"scale": [1, 2], "axis": 1}, "scale must have 1 or 3 numbers"),
        ({"zero_point": 128}, "zero_point must be from -128 to 127 for int8"),
        ({"zero_point": [0, 10**5000, 0], "axis": 1}, "zero_point must be from -128 to 127 for int8, got <an integer"),
        ({"zero_point": 0.5}, "zero_point has the wrong type"),
        ({"axis": 2}, "axis must be an axis of shape"),
        ({"dtype": "int32"}, "dtype must be one of 'int8'"),
        ({"rounding": "half_up"}, "rounding must be one of"),
        ({"x": np.zeros(3)}, "x must have dtype float32 or"),
        ({"out": np.zeros((2, 3), np.uint8)}, "q must have dtype int8"),
    ],
)
def test_bad_calls_name_the_cause(options, message):
    with pytest.raises(lw.InvalidRequest, match=f"quant: {message}"):
        lw.quantize(**{"x": np.zeros((2, 3), np.float32), "scale": 1, "zero_point": 0} | options)


@pytest.mark.full
@pytest.mark.parametrize("rounding", ["nearest", "toward_zero", "up", "down"])
@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("source", ["float32", "float16", "bfloat16"])
def test_every_combination_on_every_tier(source, dtype, rounding):
    with np.errstate(all="ignore"):
        x = near_every_step(0.37, reach=70000 if dtype.endswith("16") else 300).astype(source)
    check(x, 0.37, 100, dtype, builds=harness.EVERY_BUILD, rounding=rounding)


@pytest.mark.full
def test_every_float32():
    steps = np.arange(1 << 20, dtype=np.uint32)
    for start in range(0, 1 << 32, steps.size):
        x = (steps + start).view(np.float32)
        # Quantising keeps order, so equal ends decide a range.
        first, last = reference.quantize(x[[0, -1]], 0.02, 3, "int8")
        assert (lw.quantize(x, 0.02, 3) == (first if first == last else reference.quantize(x, 0.02, 3, "int8"))).all()


def test_a_remembered_plan_never_serves_other_numbers():
    x, scale = np.float32([6]), np.array(2, np.float32)
    assert [lw.quantize(x, *given)[0] for given in ((2, 0), (3, 0), (3, 1), (scale, 0))] == [3, 2, 3, 3]
    scale[...] = 6
    assert lw.quantize(x, scale, 0) == 1
    with pytest.raises(lw.InvalidRequest, match="zero_point has the wrong type"):
        lw.quantize(x, 3, 1.0)


def test_a_repeated_call_with_out_follows_its_arguments():
    x, out, scale = np.float32([6, 12, 18, 24]), np.zeros(4, np.int8), np.array(2, np.float32)
    for given, divisor, offset in [(x, 2, 0), (x + 6, 2, 0), (x[::-1], 2, 0), (x, 3, 0), (x, 3, 1), (x, scale, 0)] * 2:
        assert lw.quantize(given, divisor, offset, out=out).tolist() == (given / divisor + offset).tolist()
        if divisor is scale:
            scale[...] = 6
    with pytest.raises(lw.InvalidRequest, match="zero_point has the wrong type"):
        lw.quantize(x, 3, 1.0, out=out)
    out.flags.writeable = False
    with pytest.raises(lw.InvalidBinding, match="read-only"):
        lw.quantize(x, 3, 1, out=out)


def test_one_scale_for_a_whole_axis_needs_no_table_of_its_length():
    x = lw.TensorSpec((1 << 36,), "float32")
    request = lw.make_request("quant", [x], params={"scale": 0.5, "axis": 0, "dtype": "int8"})
    assert not quant.OPERATION.cpu_program(quant.check_inference(request)).tables
    assert lw.quantize(np.float32([[1, 2]]), [0.5], 1, axis=1).tolist() == [[3, 5]]
