"""`read_back()`: read a table's records from the target, as a dlt resource."""

from collections.abc import Iterator
from typing import Any

import dlt
from dlt.sources import DltResource

from dlt_sinks._dlt.package import empty_load
from dlt_sinks._engine.export import RECORD_ID, export_table
from dlt_sinks._engine.steps.options import key_of
from dlt_sinks._engine.strategies.choose import require
from dlt_sinks._operations.attach import setup_of
from dlt_sinks.errors import ConfigError, suggest
from dlt_sinks.model import Row
from dlt_sinks.secrets import wrap_errors


def read_back(pipeline: dlt.Pipeline, table: str, *, sink: str | None = None) -> DltResource:
    """Return a dlt resource that reads a table's records back from the target.

    Use it to load what people have entered into another destination, such as a warehouse.

    Each row has the source's key columns, every other field under its name in the target, and
    `_record_id`. The write disposition is `replace`. Records that the sync did not create or adopt
    are left out.

    Args:
        pipeline: A pipeline that has loaded the table into a sink.
        table: The table's name.
        sink: If the pipeline has several sinks, the name of the one to read.
    """
    load = empty_load(pipeline, setup_of(pipeline, sink))
    tables = {one.name: one for one in load.idle_tables}
    with wrap_errors(load.settings.name):
        require("read_back", load, [table])
        if not (name := load.similar_table(table)):
            hint = suggest(table, tables) if tables else "Run it first."
            raise ConfigError(f"the pipeline has loaded no table {table!r}. {hint}")
        source = tables[name]
        key = key_of(source, load)

    def records() -> Iterator[list[Row]]:
        yield from export_table(load, source.name)

    # A key that is read from a text field gets the source's type back, so that it joins to the
    # source.
    types: Any = {n: {"data_type": kind} for n in key if (kind := source.columns[n].type)}
    made: DltResource = dlt.resource(
        records,
        name=name,
        write_disposition="replace",
        primary_key=RECORD_ID,
        columns=types,
        max_table_nesting=0,
    )
    return made
