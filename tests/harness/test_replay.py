"""A recorded call passes when replayed, and fails on each kind of fault. Here the host's own tier stands for avx512."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lanewise import TensorSpec
from lanewise.codegen.tiers import active_tier
from lanewise.ops import quant
from tests import harness
from tests.authoring import sample
from tests.export.toolchain import STRICT, compiler, succeed
from tests.harness.recording import record
from tests.harness.test_controls import X, copy_with

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the replay is for POSIX on x86")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "replay"
    succeed(*compiler(), *STRICT, Path(__file__).with_name("replay.c"), "-ldl", "-o", path)
    return path


@pytest.fixture
def replayed(program, tmp_path):
    def report(op, inputs, params, results, outputs=None):
        plan = op.check_inference(harness.request_for(op, inputs, params, outputs))
        record(tmp_path, active_tier(), plan, inputs, results)
        return subprocess.run([program], cwd=tmp_path, capture_output=True, text=True).stdout

    return report


def test_a_call_with_tables_and_negative_strides_passes(replayed):
    x, scale = X[::-1], np.float32([0.5, 2])
    params = quant.Params(scale=scale, axis=1, dtype="int16")
    assert replayed(quant, [x], params, [np.rint(x / scale).astype(np.int16)]) == "1 passed, 0 failed\n"


def test_one_nan_stands_for_another(replayed):
    x = np.full_like(X, np.nan)
    assert replayed(sample, [x], copy_with(lambda *_: None), [-x]) == "1 passed, 0 failed\n"


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        pytest.param(lambda call, x, y: y.store(-0.0), "other bits", id="sign of zero"),
        pytest.param(lambda call, x, y: y.store(np.nan), "other bits", id="nan"),
        pytest.param(lambda call, x, y: (y + 2).store(0.0), "other bits", id="row padding"),
        pytest.param(lambda call, x, y: x.store(9.0), "other bits", id="input"),
        pytest.param(lambda call, x, y: y.store(x[40]), "signal 11", id="after the end"),
        pytest.param(lambda call, x, y: y.store(x[-1]), "signal 11", id="before the start"),
        pytest.param(lambda call, x, y: call.fail("no"), ": failed", id="status"),
    ],
)
def test_a_fault_is_caught(replayed, fault, complaint):
    report = replayed(sample, [X], copy_with(fault), [X], [TensorSpec(X.shape, "float32", (12, 4))])
    assert complaint in report and report.endswith("0 passed, 1 failed\n")
