"""Fast, checked pre- and postprocessing for vision models."""

from lanewise.contract.errors import Error, ExecutionFailed, InvalidBinding, InvalidRequest, QueueFull, UnsupportedTarget

__all__ = ["Error", "ExecutionFailed", "InvalidBinding", "InvalidRequest", "QueueFull", "UnsupportedTarget"]
