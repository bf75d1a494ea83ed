"""Copy a ledger, or one stream of it, into another."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from dlt_sinks._ledger.database import Database, ledger_exists, open_database
from dlt_sinks._ledger.schema import BY_PLACE, BY_STREAM, change_log, places, segments, shipments
from dlt_sinks.errors import ConfigError

_PAGE = 5000
_LARGE_ROWS = {shipments: 1, segments: 50}
"""The size of a page of the tables whose rows each hold many records."""


def copy_ledger(source_url: str, copy_url: str) -> int:
    """Copy every stream of a ledger into another, or else nothing. Return the number of entries.

    Args:
        source_url: The URL of the ledger to copy. Stop its runs first.
        copy_url: That of a ledger which has none of its streams, or of one to make.
    """
    return _copy_between(source_url, copy_url, None, BY_PLACE)


def copy_stream(source_url: str, copy_url: str, sink: str, stream: str, with_log: bool) -> None:
    """Copy one stream, if there is a ledger. Its change log is copied only `with_log`."""
    if ledger_exists(source_url):
        tables = [table for table in BY_PLACE if with_log or table is not change_log]
        _copy_between(source_url, copy_url, (sink, stream), tables)


def _copy_between(
    source_url: str, copy_url: str, only: tuple[str, str] | None, by_place: Sequence[sa.Table]
) -> int:
    with (
        open_database(source_url, create=False) as source,
        open_database(copy_url) as copy,
        source.snapshot(),
        copy.transaction(),
    ):
        return _copy(source, copy, only, by_place)


def _copy(
    source: Database, copy: Database, only: tuple[str, str] | None, by_place: Sequence[sa.Table]
) -> int:
    def chosen(table: sa.Table) -> list[sa.ColumnElement[bool]]:
        return [table.c.sink == only[0], table.c.stream == only[1]] if only else []

    streams = sa.union(
        *(sa.select(t.c.sink, t.c.stream).where(*chosen(t)) for t in (places, *BY_STREAM))
    )
    if clash := set(map(tuple, source.run(streams))) & set(map(tuple, copy.run(streams))):
        sink, stream = min(clash)
        raise ConfigError(
            f"the ledger {copy.name} already has the stream {stream!r} of {sink!r}. "
            "Nothing was copied. Copy into a ledger that lacks it."
        )
    count = sum(_insert(copy, t, _pages(source, t, chosen(t))) for t in BY_STREAM)
    for place in source.run(places.select().where(*chosen(places))):
        values = {name: value for name, value in place._mapping.items() if name != "id"}
        [(new_id,)] = copy.run(places.insert().values(values).returning(places.c.id))
        for table in by_place:
            count += _insert(
                copy, table, _pages(source, table, [table.c.place == place.id]), new_id
            )
    return count


def _pages(
    source: Database, table: sa.Table, conditions: list[sa.ColumnElement[bool]]
) -> Iterator[list[dict[str, Any]]]:
    query, size = table.select().where(*conditions), _LARGE_ROWS.get(table, _PAGE)
    for page in source.pages(query, list(table.primary_key), size):
        yield [dict(row._mapping) for row in page]


def _insert(
    copy: Database, table: sa.Table, pages: Iterator[list[dict[str, Any]]], place: int | None = None
) -> int:
    count = 0
    for page in pages:
        for row in page if place else ():
            row["place"] = place
            if table in (shipments, change_log):
                del row["id"]
        copy.run(table.insert(), page)
        count += len(page)
    return count
