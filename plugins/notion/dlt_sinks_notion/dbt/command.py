"""`dlt-sinks dbt`."""

from pathlib import Path
from typing import Annotated

import dlt
import typer

from dlt_sinks import plan, sink
from dlt_sinks_notion.dbt import plumbing
from dlt_sinks_notion.dbt.source import dbt_catalog, sink_options

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command("dbt")
def dbt(
    target_dir: Annotated[
        Path, typer.Argument(help="The folder with dbt's manifest.json and catalog.json.")
    ],
    target: Annotated[
        str | None, typer.Option(help="The link of the Notion page that holds the catalog.")
    ] = None,
    no_columns: Annotated[
        bool, typer.Option("--no-columns", help="Neither make nor update the Columns database.")
    ] = False,
    documented_only: Annotated[
        bool, typer.Option("--documented-only", help="Leave out nodes with no description.")
    ] = False,
    dry_run: plumbing.DryRun = False,
    as_json: plumbing.AsJson = False,
    settings: plumbing.Settings = None,
) -> None:
    """Keep a dbt project's models and columns as databases under a Notion page."""
    with plumbing.plain_errors():
        catalog = dbt_catalog(target_dir, columns=not no_columns, documented_only=documented_only)
        options = sink_options(catalog) | {"target": target} | plumbing.options(settings)
        pipeline = dlt.pipeline(catalog.name, destination=sink("notion", **options))
        if dry_run:
            plumbing.show(plan(pipeline, catalog), as_json)
        else:
            plumbing.run(pipeline, catalog, as_json)
