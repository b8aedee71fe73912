"""Requests with inputs, and what Python's own call makes of them."""

from typing import NamedTuple

import numpy as np

import lanewise as lw

RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    request: object
    inputs: list

    def expected(self):
        operation, outputs = self.request.implementation, [spec.empty() for spec in self.request.outputs]
        operation.execute(operation.check_inference(self.request), self.inputs, outputs)
        return outputs


def case(operation, *inputs, **params):
    return Case(lw.make_request(operation, [lw.TensorSpec.of(each) for each in inputs], params=params), list(inputs))


def pixels(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


CANVAS = {"width": 64, "height": 48, "fit": "letterbox", "pad": 114, "mean": 127, "std": 58}
CAST = case("cast", floats(3, 77), dtype="bfloat16")
PREPROC = case("preproc", pixels(135, 160), source="nv12", placement=True, **CANVAS)
# The priors are a table, which the object has to carry.
BOXDECODE = case(
    "boxdecode", floats(1, 4420, 3), floats(1, 4420, 4), profile="ssd", priors="ultraface", width=320, height=240
)
