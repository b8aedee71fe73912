"""The `lanewise` command."""

from lanewise.cli.app import main

__all__ = ["main"]
