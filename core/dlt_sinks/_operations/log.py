"""`runs()` and `change_log()`: what the ledger's log holds. They ask nothing of the service."""

import heapq
from itertools import islice
from operator import attrgetter
from typing import Any

from dlt_sinks._operations.streams import Past, open_streams
from dlt_sinks.reports import LoggedChange, PastRun, key_names, spell_choice


def runs(pipeline: Past, *, sink: str | None = None) -> list[PastRun]:
    """Return the runs that the log has kept, newest first.

    Args:
        pipeline: One that has loaded a sink, or a `Ledger`.
        sink: For a fan-out, the name of one leg. By default, all.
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
        pipeline: One that has loaded a sink, or a `Ledger`.
        key: Only this row's: its key's value, or `{column: value}`.
        run: Only those of the run with this id.
        table: Only this table's.
        limit: The most to return.
        sink: For a fan-out, the name of one leg. By default, all.
    """
    wanted = "" if key is None else spell_choice(key)
    with open_streams(pipeline, sink) as streams:
        each = [stream.log.changes(wanted.rpartition("=")[2], run, table) for stream in streams]
        changes = heapq.merge(*each, key=attrgetter("at"), reverse=True)
        chosen = (one for one in changes if key is None or wanted in key_names(one.key))
        return list(islice(chosen, limit))
