"""The commands about plugins themselves."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dlt_sinks.errors import SinkError
from dlt_sinks.kit import OptionInfo, SinkInfo, list_sinks, new_plugin
from dlt_sinks.kit.guarantees import MEANINGS

app = typer.Typer()


@app.command("list")
def list_(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    timeout: Annotated[float, typer.Option(min=0, max=3600, help="Seconds for each sink.")] = 30,
) -> None:
    """Show the installed sinks, with their guarantees and options."""
    sinks = list_sinks(timeout)
    if as_json:
        typer.echo(json.dumps([asdict(sink) for sink in sinks], indent=2))
    else:
        typer.echo("\n\n".join("\n".join(_lines(sink)) for sink in sinks))


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The service's name, such as 'My Service'.")],
    directory: Annotated[Path, typer.Option(help="Where to put the package.")] = Path(),
) -> None:
    """Write a new plugin, with conformance tests that pass."""
    try:
        root = new_plugin(name, directory)
    except SinkError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from error
    steps = [f"cd {shlex.quote(str(root))}", 'pip install -e ".[test]"', "pytest"]
    typer.echo("\n  ".join([f"Wrote {root}. Next, in this environment:", *steps]))


def _lines(sink: SinkInfo) -> Iterator[str]:
    yield f"{sink.name} ({sink.package} {sink.version})"
    if sink.guarantee is None:
        yield f"  unusable: {sink.error}"
        return
    if sink.summary:
        yield f"  {sink.summary}"
    yield f"  delivery: {MEANINGS[sink.guarantee]}"
    yield "  options:" if sink.options else "  options: none of its own"
    width = max((len(option.name) for option in sink.options), default=0)
    for option in sink.options:
        yield f"    {option.name:{width}}  {', '.join(_remarks(option))}"


def _remarks(option: OptionInfo) -> Iterator[str]:
    yield option.type.removesuffix(" | None")
    flags = {"required": option.required, "secret": option.secret, "per table": option.per_table}
    yield from (word for word, holds in flags.items() if holds)
    if option.default is not None:
        yield f"default {option.default!r}"
    yield from (f"also {alias}" for alias in option.aliases)
