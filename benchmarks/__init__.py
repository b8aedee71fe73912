"""Timed cases, one module for each subject. Run them with `python -m benchmarks`; see docs/benchmarks.md."""
