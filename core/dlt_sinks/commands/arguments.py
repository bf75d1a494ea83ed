"""`--set` and `--json`."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from dlt_sinks.errors import ConfigError

SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="An option of the sink, with JSON for lists and tables. Repeatable.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    """Options for `sink()`. They stay text: it knows which are numbers or JSON, and which not."""
    options = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not (equals and name.strip()):  # not quoted, since it may be a token
            raise ConfigError("--set takes NAME=VALUE, as in --set batch_size=5.")
        options[name.strip().replace("-", "_")] = value
    return options
