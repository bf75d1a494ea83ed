"""What any command that runs a pipeline needs. None of it is about dbt."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Any

import dlt
import typer
from dlt.common.exceptions import DltException
from dlt.pipeline.exceptions import PipelineStepFailed

from dlt_sinks import ConfigError, Report, SinkError, report

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and write nothing.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="An option of the sink. May be repeated."),
]


def options(settings: list[str] | None) -> dict[str, str]:
    pairs = [setting.partition("=") for setting in settings or ()]
    if not all(name and equals for name, equals, _ in pairs):
        raise ConfigError("--set takes NAME=VALUE, as in --set allow_shrink=true.")
    return {name: value for name, _, value in pairs}


def run(pipeline: dlt.Pipeline, data: Any, as_json: bool) -> None:
    """Run, and once more if that only finished an older load. Report also after a failure."""
    failure = _attempt(pipeline, data)
    if report(pipeline).resumed and not pipeline.has_pending_data:
        typer.echo("Finished an interrupted run. Now loading the new data.", err=True)
        failure = _attempt(pipeline, data)
    if (outcome := report(pipeline)).tables or not failure:
        show(outcome, as_json)
    if failure:
        raise failure


def show(outcome: Report, as_json: bool) -> None:
    typer.echo(json.dumps(asdict(outcome), default=str) if as_json else outcome)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (SinkError, DltException, OSError) as error:
        cause = error.exception if isinstance(error, PipelineStepFailed) else error
        typer.echo(f"Error: {cause}", err=True)
        raise typer.Exit(1) from error


def _attempt(pipeline: dlt.Pipeline, data: Any) -> PipelineStepFailed | None:
    try:
        pipeline.run(data)
    except PipelineStepFailed as failure:
        return failure
    return None
