"""The commands about plugins themselves."""

import typer

app = typer.Typer()
