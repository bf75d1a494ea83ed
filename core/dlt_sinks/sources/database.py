"""A database's table or query: all of it, or the rows from a cursor on."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import dlt
import sqlalchemy as sa
from dlt.sources import DltResource

from dlt_sinks._dlt import compat
from dlt_sinks.convert import as_moment
from dlt_sinks.errors import ConfigError, Rejected
from dlt_sinks.sources.columns import Unreadable, as_clock, to_text
from dlt_sinks.sources.drivers import Database, Session
from dlt_sinks.sources.table import Choices, Part, Source, Table, column_names, hints, pick
from dlt_sinks.values import digest, in_utc

LAG = 3600  # an hour, also for a cursor that counts seconds

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_DAY = 86400


def read(source: str, choices: Choices) -> Source:
    """Read the query, or else the table. With a cursor, read only its column names for now."""
    database, name = Database(source), choices.table or "query"
    if choices.sheet is not None:
        raise ConfigError(f"{database.label}: --sheet is for a workbook. Use --table.")
    whole: Any
    if choices.query is not None:
        database.fix = "Check --query, which must be one SELECT."
        # Escaped, a colon names no parameter. The last line may be a comment.
        whole = sa.text(choices.query.strip().rstrip("; \t\n").replace(":", r"\:") + "\n")
        origin = whole.columns().subquery("source")
        every = sa.select(sa.text("source.*")).select_from(origin)
    else:
        with database.connect() as session:
            origin = session.table(choices.table)
        name = origin.fullname
        choices = replace(choices, key=choices.key or origin.primary_key.columns.keys())
        whole = every = sa.select(origin).order_by(*origin.primary_key)
    with database.connect() as session:
        names, rows = session.read(whole if choices.cursor is None else every.where(sa.false()))
        table = _table(name, database, names, rows, choices)
    if choices.cursor is None:
        return Source(table.name, table.key, table.resource)
    cursor = pick(choices.cursor, table.columns, "--cursor", database.label)
    column: Any = sa.column(sa.quoted_name(cursor, True if database.is_duckdb_file else None))
    path = "'" + cursor.replace("\\", "\\\\").replace("'", "\\'") + "'"  # a JSONPath
    incremental: Any = dlt.sources.incremental(path, primary_key=())

    def resource(choices: Choices) -> DltResource:
        choices = replace(choices, key=table.key)
        repeats = bool(table.key) if choices.repeat_last is None else choices.repeat_last

        def rows(position: dlt.sources.incremental[Any] = incremental) -> Iterator[Any]:
            state: Any = position.get_state()
            with database.connect() as session:
                window = _Window(session, column, LAG if choices.lag is None else choices.lag)
                start = window.start(position.start_value, is_ours="seen" in state)
                end = window.end(sa.select(column).select_from(origin), start)
                again = sa.case((window.since(end), 1), else_=0).label("_dlt_again")
                names, found = session.read(every.add_columns(again).where(window.since(start)))
                seen, state["seen"] = set(state.get("seen", ())), []
                fresh = (r[:-1] for r in found) if repeats else _unseen(found, seen, state["seen"])
                part = _table(name, database, names[:-1], fresh, choices)
            compat.advance(position, end)  # the database has chosen the rows
            yield from part.items(rules := part.rules(choices), hints(rules))

        return table.as_resource(rows, table.rules(choices))

    return Source(table.name, table.key, resource)


def _table(name: str, database: Database, names: list[str], rows: Any, choices: Choices) -> Table:
    names = column_names(names, database.label)
    numbered = enumerate((dict(zip(names, row, strict=True)) for row in rows), 1)
    return Table(name, database.label, [Part(database.label, "row", names, numbered)], choices)


def _unseen(rows: Iterable[list[Any]], seen: set[str], remember: list[str]) -> Iterator[list[Any]]:
    """Drop the rows that the last run read, and `remember` those that the next will read again."""
    for *row, comes_again in rows:
        mark = digest(list(map(to_text, row)))[:16]
        if comes_again:
            remember.append(mark)
        if mark not in seen:
            yield row


class _Window:
    """The range of a cursor that one run reads. Only the database compares its values."""

    def __init__(self, session: Session, column: Any, lag: float) -> None:
        self._session, self._column, self._lag = session, column, lag
        [[self._now]] = session.read(sa.select(sa.func.current_timestamp()))[1]

    def start(self, saved: Any, is_ours: bool) -> Any:
        """Return where to read on from, or `None` to read all."""
        if isinstance(saved, date):  # dlt gives back its own classes, which drivers do not know
            saved = as_moment(saved.isoformat())
        if self._is_future(saved):
            return None
        # Where dlt chose the value, it has labelled a local time as UTC.
        return saved if is_ours or not isinstance(saved, datetime) else _earlier(saved, _DAY)

    def end(self, values: sa.Select[Any], start: Any) -> Any:
        """Return the highest value that is not in the future, in a form that dlt can save."""
        values = values.where(self._column.is_not(None)).order_by(self._column.desc())
        if start is not None:
            values = values.where(self._column >= self._session.literal(_earlier(start, 0)))
        other, is_measured = None, _is_measured(start)
        for [value] in self._session.read(values)[1]:
            if not _is_measured(value):  # in SQLite, a stray "n/a" sorts above numbers and times
                other = value if other is None else other
            elif self._is_future(value):
                is_measured = True
            else:
                return Decimal(value) if isinstance(value, int) and abs(value) >= 2**63 else value
        if is_measured or other is None:
            return start
        if isinstance(other, timedelta):
            return as_clock(other)
        return other if isinstance(other, bytes) else to_text(other)

    def since(self, value: Any) -> Any:
        """Return the condition for the rows from one lag before `value`, and those with none."""
        if value is None:
            return sa.true()
        bound = self._session.literal(_earlier(value, self._lag))
        return sa.or_(self._column >= bound, self._column.is_(None))

    def _is_future(self, value: Any) -> bool:
        if isinstance(value, float | Decimal):
            return not math.isfinite(value)
        if isinstance(value, Unreadable) or not (moment := _moment(value)):
            return isinstance(value, Unreadable)
        now = datetime.now(timezone.utc)
        if not (isinstance(moment, datetime) and moment.tzinfo):  # in UTC, or the database's zone
            now = min(now, self._now.replace(tzinfo=timezone.utc))
        return in_utc(_as_datetime(moment)) > now


def _moment(value: Any) -> date | None:
    """Return the value as a date or a datetime, if it is one or SQLite's ISO text of one."""
    if isinstance(value, date) or (isinstance(value, str) and _ISO.fullmatch(value)):
        with suppress(Rejected):
            return as_moment(value)
    return None


def _as_datetime(moment: date) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time())


def _is_measured(value: Any) -> bool:
    """Return whether the value is of a number or a time column, and so can have a lag."""
    return type(value) in (int, float, Decimal, Unreadable) or _moment(value) is not None


def _earlier(value: Any, lag: float) -> Any:
    if type(value) in (int, float, Decimal):
        return value - math.ceil(lag)
    if not (moment := _moment(value)):
        return value
    if isinstance(value, str) and _as_datetime(moment).utcoffset():
        lag += _DAY  # text sorts by its local time, whatever its offset
    earlier = _as_datetime(moment)
    with suppress(OverflowError):
        earlier -= timedelta(seconds=lag)
    if isinstance(value, str):  # a space sorts before a T, so this misses neither spelling
        return str(earlier)[: 10 if len(value) == 10 else 19].removesuffix(":00")
    return earlier if isinstance(value, datetime) else earlier.date()
