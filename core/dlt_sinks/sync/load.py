"""One load: every table's guards, then every table's writes, under the stream's lock."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from dlt_sinks.delivery.pacing import Pacer
from dlt_sinks.delivery.service import connect
from dlt_sinks.ledger import Stream, open_database
from dlt_sinks.reports import TableReport
from dlt_sinks.secrets import explained
from dlt_sinks.sync.by_row.table import RowSync
from dlt_sinks.sync.model import Load, Progress, TableLoad
from dlt_sinks.sync.site import Site
from dlt_sinks.sync.table import TableSync


def sync_load(load: Load, progress: Progress) -> None:
    with explained(load.settings.name, load.secrets), open_database(load.ledger) as database:
        stream = Stream(database, load.settings.name, load.stream)
        with stream.locked():
            if tables := load.tables + _unfinished(load, stream):
                _sync_tables(load, tables, stream, progress)
            stream.save_documents(load.documents)


def _unfinished(load: Load, stream: Stream) -> list[TableLoad]:
    """The idle tables that have rows to retry, or writes to look into."""
    asks = load.plugin.can_look
    places = stream.latest_places()
    return [
        table
        for table in load.idle_tables
        if (place := places.get(table.name))
        and (len(place.quarantine) or (asks and (place.intents() or place.watched())))
    ]


def _engine(load: Load) -> type[TableSync]:
    if not load.plugin.description.by_column:
        return RowSync
    # Only a plugin that asks for it brings pyarrow and DuckDB.
    from dlt_sinks.sync.by_column.table import ColumnSync

    return ColumnSync


def _sync_tables(load: Load, tables: list[TableLoad], stream: Stream, progress: Progress) -> None:
    options = load.settings.shared
    pacer = Pacer(options.requests_per_second, options.max_attempts, progress.stop)

    @contextmanager
    def turn_of(table: TableLoad) -> Iterator[TableReport]:
        report = progress.tables.setdefault(table.name, TableReport(disposition=table.disposition))
        pacer.max_attempts = load.settings.for_table(table.name).shared.max_attempts
        before = pacer.requests
        try:
            with explained(f"table {table.name!r}"):
                yield report
        finally:
            report.requests += pacer.requests - before

    with connect(load.plugin, load.settings, pacer) as service, ExitStack() as stages:
        syncs = []
        for table in tables:
            with turn_of(table) as report:
                sync = _engine(load)(Site(load, table, service, stream), report)
                syncs.append(stages.enter_context(closing(sync)))
                sync.plan()
        load.plugin.call("guard", work=[sync.work for sync in syncs])
        for table, sync in zip(tables, syncs, strict=True):
            with turn_of(table):
                progress.to_send[table.name] = sync.outline.ops.total()
                sync.deliver()
