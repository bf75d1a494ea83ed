"""`runs()` and `change_log()`: read past runs and changes from the ledger, with no request."""

import heapq
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import Any

from dlt_sinks._ledger.stream import Stream
from dlt_sinks._operations.private import masks_of
from dlt_sinks._operations.streams import Past, open_streams
from dlt_sinks.reports import LoggedChange, PastRun, spell_choice


def runs(pipeline: Past, *, sink: str | None = None) -> list[PastRun]:
    """Return the runs that the log has kept, newest first.

    Args:
        pipeline: A pipeline that has loaded a sink, or a `Ledger`.
        sink: If the pipeline has several sinks, the name of one. By default, all.
    """
    with open_streams(pipeline, sink) as streams:
        each = [stream.log.runs() for stream in streams]
    return list(heapq.merge(*each, key=attrgetter("started_at"), reverse=True))


def change_log(
    pipeline: Past,
    key: Any = None,
    *,
    run: str | None = None,
    table: str | None = None,
    limit: int | None = None,
    sink: str | None = None,
) -> list[LoggedChange]:
    """Return the changes that the log has kept, newest first.

    Args:
        pipeline: A pipeline that has loaded a sink, or a `Ledger`.
        key: Return only one row's changes. Give the key's value, or `{column: value}`.
        run: Return only the changes of the run with this id.
        table: Return only this table's changes.
        limit: The most changes to return.
        sink: If the pipeline has several sinks, the name of one. By default, all.
    """
    with open_streams(pipeline, sink) as streams:
        each = [masked_changes(pipeline, stream, key, run, table) for stream in streams]
        return list(islice(heapq.merge(*each, key=attrgetter("at"), reverse=True), limit))


def masked_changes(
    source: Past, stream: Stream, key: Any = None, run: str | None = None, table: str | None = None
) -> Iterator[LoggedChange]:
    """Yield one stream's changes, newest first, with their private values hidden."""
    masks = masks_of(source, stream)
    for one in stream.log.changes(None if key is None else spell_choice(key), run, table):
        yield masks[one.table].change(one)
