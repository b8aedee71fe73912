"""What a benchmark module needs to declare its cases. Shared inputs are in `benchmarks.harness.inputs`."""

from benchmarks.harness.cases import Call, Figure, Race, Skip, Work, case, prepared
from benchmarks.harness.peers import optional

__all__ = ["Call", "Figure", "Race", "Skip", "Work", "case", "optional", "prepared"]
