"""`lanewise ptx`: commands for PTX files."""

import typer

app = typer.Typer(help="Check, format, translate, run and explain PTX, without a GPU.", no_args_is_help=True)
