"""Work on a pipeline's target between runs, without its source."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import dlt

from dlt_sinks._dlt import compat
from dlt_sinks._dlt.cursor import rewind_tables
from dlt_sinks._dlt.package import idle_tables, package_files
from dlt_sinks._dlt.rows import Layout, read_table
from dlt_sinks._engine.load import sync_load, verify_stream
from dlt_sinks._engine.model import Load, Progress, Setup
from dlt_sinks._engine.runs import LoggedRun
from dlt_sinks._operations.attach import setup_of
from dlt_sinks.model import Row
from dlt_sinks.reports import Kind, Report, Verification


def replay(pipeline: dlt.Pipeline, *, sink: str | None = None) -> Report:
    """Send the quarantined rows again. Those refused again stay, and the report lists them.

    Args:
        pipeline: One that has loaded a sink.
        sink: For a fan-out, the name of the leg.
    """
    with _logged(pipeline, sink, "replay") as (load, progress):
        sync_load(load, progress)
    return progress.report


def verify(
    pipeline: dlt.Pipeline, repair: bool = False, *, sink: str | None = None
) -> Verification:
    """List the records that people have deleted, duplicated or edited in mapped fields.

    Args:
        pipeline: One that has loaded a sink.
        repair: Put those records right, too.
        sink: For a fan-out, the name of the leg.
    """
    with _logged(pipeline, sink, "repair" if repair else None) as (load, progress):
        result = verify_stream(load, repair, progress)
        if waiting := {one.table for one in result.drift if one.repair == "next run"}:
            with load.open_stream() as stream:  # or a cursor would keep those rows away
                rewind_tables(stream, pipeline.pipeline_name, waiting)
    return result


def empty_load(pipeline: dlt.Pipeline, setup: Setup) -> Load:
    """Return a load with no rows, that knows the pipeline's tables and their past rows."""
    load_id = str(time.time())
    tables = [
        replace(table, past_rows=partial(_past_rows, pipeline, table.name))
        for table in idle_tables(pipeline, load_id, but=())
    ]
    names = [table.name for table in tables]
    return Load(
        **vars(setup), id=load_id, tables=[], idle_tables=tables, to_finish=names, is_repair=True
    )


@contextmanager
def _logged(
    pipeline: dlt.Pipeline, sink: str | None, kind: Kind | None
) -> Iterator[tuple[Load, Progress]]:
    """Lock the stream, and note the work in its log if it has a `kind`."""
    setup, progress = setup_of(pipeline, sink), Progress()
    entry, name = LoggedRun(pipeline.pipeline_name, kind or "run"), setup.settings.name
    with setup.holding() as held, entry.recording({name: held}) if kind else nullcontext():
        try:
            yield empty_load(pipeline, replace(held, run_id=entry.id)), progress
        finally:
            entry.reports = {name: progress.report}


def _past_rows(pipeline: dlt.Pipeline, table: str) -> Iterator[Row]:
    """From the packages that dlt has kept, the newest first."""
    packages = compat.loaded_packages(pipeline)
    for load_id in reversed(pipeline.list_completed_load_packages()):
        if table in (files := package_files(packages, load_id)):
            schema = packages.load_schema(load_id)
            yield from read_table(Layout(schema, table, schema.tables[table]), files)
