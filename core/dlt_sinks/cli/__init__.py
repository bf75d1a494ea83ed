"""The `dlt-sinks` command."""

from importlib.metadata import entry_points

import typer

from dlt_sinks.cli import plugins
from dlt_sinks.errors import SinkError
from dlt_sinks.plugin import load_entry

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(plugins.app)


@app.callback()
def main() -> None:
    """Load services from dlt as safely as a database."""


@app.command()
def demo() -> None:
    """Sync a small table to a local emulator, through a lost response. Needs no account."""
    try:
        for entry in entry_points(group="dlt_sinks.demos"):
            load_entry(entry)()
    except SinkError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from error
