"""A small kernel with a known result for each family of the table. They are data, so any device can launch them.

for each in PROBES:
    if arch in each.targets:
        each.run(launch)    # launch(kernel, grid=, args=) updates the arrays in place, as `ptx.emulate` does
"""

from tests.ptx.calls.probes import asynchronous, memory, scalars, tensor_cores, threads  # noqa: F401
from tests.ptx.calls.probes.probe import PROBES

__all__ = ["PROBES", "UNPROBED"]

UNPROBED = {
    "needs multicast memory or a logical endpoint, and so several GPUs": ("multimem.", "fabric."),
    "belongs to the language, whose own tests run it": ("brx.idx", "call", "alloca", "stacksave", "stackrestore"),
    "stops the kernel or signals a debugger or profiler": ("trap", "brkpt", "trace.mark"),
    "needs a launch that it can cancel": ("clusterlaunchcontrol.",),
    "no expected result has been worked out": (
        *("spcompress", "spdecompress", "tensormap.query", "tcgen05.cp", "tcgen05.shift", "tcgen05.mma.ws"),
        "applypriority.async.",
    ),
}
"""The families without a probe, by the start of their names."""
