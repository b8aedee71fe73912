import typer

from benchmarks.harness.cli import main

typer.run(main)
