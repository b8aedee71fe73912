"""What a probe is. Nothing here needs pytest or a compiler."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lanewise import lang
from lanewise.codegen.nvptx import ARCHITECTURES
from tests.ptx.calls.callers import forms_in

PROBES = []


@dataclass(frozen=True, eq=False)
class Probe:
    """The kernel takes `inputs`, and then an array that starts as `start` and must end as `expected`."""

    kernel: lang.Kernel
    arch: str
    """The least target that has all its instructions."""
    inputs: tuple
    expected: np.ndarray
    start: int = 0
    tolerance: float = 0
    wrap: Callable = lambda array: array
    """Makes the last argument of the array, where that is a tensor map."""

    @property
    def name(self):
        return self.kernel.name

    @functools.cached_property
    def forms(self):
        return forms_in(self.kernel.ptx(arch=self.arch))

    @property
    def targets(self):
        return [arch for arch in ARCHITECTURES if all(form.supports(arch) for form in self.forms)]

    def run(self, launch):
        found = np.full_like(self.expected, self.start)
        launch(self.kernel, grid=self.kernel.bounds.cluster or 1, args=[*copy.deepcopy(self.inputs), self.wrap(found)])
        np.testing.assert_allclose(found, self.expected, rtol=self.tolerance, err_msg=self.name)


def probe(arch, *inputs, expected, block=32, bounds=None, **options):
    def add(body):
        kernel = lang.kernel(block=block, **bounds or {})(body)
        PROBES.append(Probe(kernel, arch, inputs, np.ascontiguousarray(expected), **options))

    return add
