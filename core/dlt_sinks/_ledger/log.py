"""The log of a stream's runs, and of the changes that they made.

A change enters the log in the transaction that records its arrival. Until then its intent holds
its entry, so a crash neither loses an entry nor logs a write that never happened.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa

from dlt_sinks import clock
from dlt_sinks._ledger.database import Database, StreamScope
from dlt_sinks._ledger.formats import load_row
from dlt_sinks._ledger.schema import RUN_COUNTS, change_log, intents, places, run_log
from dlt_sinks.model import Row
from dlt_sinks.reports import COUNTED_AS, LoggedChange, PastRun, texts
from dlt_sinks.values import similar_names

_PAGE = 1000
_RUNS_ALWAYS_KEPT = 20


class LogEntry(NamedTuple):
    """What a write adds to the log. `before` and `after` are JSON objects, by field."""

    run: str
    op: str
    remote_id: str | None
    before: str | None
    after: str | None


class RunSpan(NamedTuple):
    """A run, together with the broken-off runs just before it, whose loads it finished."""

    ids: list[str]
    began: float
    ended: float
    """When the next run began."""
    has_changes: bool


def read_values(text: str | None) -> Row | None:
    """Return an entry's `before` or `after`. A number is a `Decimal` only if a float cannot be."""
    return None if text is None else dict(json.loads(text, parse_float=_number))


def _number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


class Log(StreamScope):
    """One stream's runs and changes."""

    def put_run(self, values: Mapping[str, Any]) -> None:
        """Store a run, over any earlier state of it."""
        self.database.put(run_log, [{**self._owner, "partition": str(self.partition), **values}])

    def prune(self, keep_days: float) -> None:
        """Forget what is older than this. The last runs stay, without their changes."""
        rows = self.database.run(
            self._newest_first(run_log.c.id, run_log.c.has_changes).where(
                run_log.c.started_at < clock.now() - keep_days * 86_400
            )
        )
        last = self._newest_first(run_log.c.id).limit(_RUNS_ALWAYS_KEPT)
        kept = {row.id for row in self.database.run(last)} if rows else ()
        for row in rows:
            this = self._ours(run_log) & (run_log.c.id == row.id)
            with self.database.transaction():
                if row.has_changes:
                    self.database.run(change_log.delete().where(self._of_runs([row.id])))
                    self.database.run(run_log.update().where(this).values(has_changes=False))
                if row.id not in kept:
                    self.database.run(run_log.delete().where(this))

    def runs(self, limit: int | None = None) -> list[PastRun]:
        """Return the runs of every partition, newest first."""
        return list(
            map(self._past_run, self.database.run(self._newest_first(run_log).limit(limit)))
        )

    def last_good_run(self) -> PastRun | None:
        """Return the last run that read the source and delivered it."""
        is_good = (
            run_log.c.kind.in_(["run", "baseline"]),
            run_log.c.outcome.in_(["done", "rejected"]),
        )
        rows = self.database.run(self._newest_first(run_log).where(*is_good).limit(1))
        return self._past_run(rows[0]) if rows else None

    def changes(
        self, containing: str = "", run_id: str | None = None, table: str | None = None
    ) -> Iterator[LoggedChange]:
        """Yield the changes, newest first. `containing` is some text of the key to look for."""
        ours = self.database.run(places.select().where(self._ours(places)))
        tables = {place.id: place.table_name for place in ours}
        query = change_log.select().order_by(change_log.c.id.desc()).limit(_PAGE)
        if containing:
            spelt = json.dumps(containing)[1:-1]
            query = query.where(change_log.c.key_values.contains(spelt, autoescape=True))
        if table:
            ids = [id_ for id_, name in tables.items() if similar_names(table, [name])]
            query = query.where(change_log.c.place.in_(ids))
        which = run_log.c.id == run_id if run_id else run_log.c.has_changes
        for run in self.database.run(self._newest_first(run_log).where(which)):
            of_run = query.where(self._of_runs([run.id]))
            page = self.database.run(of_run)
            while page:
                for row in page:
                    yield LoggedChange(
                        run=run.id,
                        at=_iso(run.started_at),
                        sink=self.sink,
                        stream=self.name,
                        table=tables[row.place],
                        key=texts(load_row(row.key_values)),
                        op=row.op,
                        before=read_values(row.before),
                        after=read_values(row.after),
                    )
                page = self.database.run(of_run.where(change_log.c.id < page[-1].id))

    def tables_written_by(self, run_ids: Sequence[str]) -> dict[int, str]:
        """Return, by `TableLedger.id`, the tables that these runs wrote to, or were about to."""
        queries = (
            sa.select(table.c.place).where(table.c.run.in_(run_ids)).distinct()
            for table in (change_log, intents)
        )
        ids = {place for query in queries for (place,) in self.database.run(query)}
        ours = self.database.run(places.select().where(self._ours(places)))
        return {place.id: place.table_name for place in ours if place.id in ids}

    def span(self, run_id: str | None) -> RunSpan | None:
        """Return this partition's run of this id, or else its last that wrote and is no undo."""
        own = run_log.c.partition == str(self.partition)
        rows = self.database.run(self._newest_first(run_log).where(own))

        def is_meant(row: Any) -> bool:
            return bool(
                row.id == run_id if run_id else row.kind != "undo" and self._has_written(row)
            )

        if (at := next((at for at, row in enumerate(rows) if is_meant(row)), None)) is None:
            return None
        group = [rows[at]]
        for row in rows[at + 1 :]:
            is_same_work = (row.kind, row.undoes) == (rows[at].kind, rows[at].undoes)
            if not is_same_work or row.outcome in ("done", "rejected"):
                break
            group.append(row)
        ended = rows[at - 1].started_at if at else float("inf")
        return RunSpan([row.id for row in group], group[-1].started_at, ended, rows[at].has_changes)

    def unwritten_run(self) -> str | None:
        """Return the id of the last run that is no undo, if it went wrong and wrote nothing."""
        own = run_log.c.partition == str(self.partition), run_log.c.kind != "undo"
        for row in self.database.run(self._newest_first(run_log).where(*own).limit(1)):
            if row.outcome != "done" and not self._has_written(row):
                return str(row.id)
        return None

    def finished_undos(self, run_id: str) -> list[str]:
        """Return the undos of a run up to the last that finished, unless they were taken back."""
        ids: list[str] = []
        finished = 0
        for row in reversed(
            self.database.run(self._newest_first(run_log).where(run_log.c.kind == "undo"))
        ):
            if row.undoes in ids:
                ids, finished = [], 0
            elif row.undoes == run_id:
                ids.append(row.id)
                finished = len(ids) if row.outcome in ("done", "rejected") else finished
        return ids[:finished]

    def _has_written(self, run: Any) -> bool:
        wrote = any(getattr(run, name) for name in COUNTED_AS.values())
        return bool(
            wrote or (run.outcome not in ("done", "rejected") and self.tables_written_by([run.id]))
        )

    def _past_run(self, row: Any) -> PastRun:
        counts = {name: getattr(row, name) for name in RUN_COUNTS}
        if row.outcome == "unfinished":  # it has not stored its counts
            ops = sa.select(change_log.c.op, sa.func.count()).where(self._of_runs([row.id]))
            by_op = Counter(dict(map(tuple, self.database.run(ops.group_by(change_log.c.op)))))
            counts |= {name: by_op[op] for op, name in COUNTED_AS.items()}
        names = ("id", "sink", "stream", "pipeline", "kind", "undoes", "outcome", "error")
        return PastRun(
            **{name: getattr(row, name) for name in names},
            started_at=_iso(row.started_at),
            seconds=round(row.seconds, 1),
            counts=counts,
        )

    def _newest_first(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).where(self._ours(run_log)).order_by(run_log.c.started_at.desc())

    def _of_runs(self, run_ids: Sequence[str]) -> sa.ColumnElement[bool]:
        return change_log.c.run.in_(run_ids) & self._in_our_tables(change_log)


@dataclass(frozen=True)
class TableLog:
    """The changes of one `TableLedger`, as they are stored."""

    database: Database
    place: int

    def of_runs(self, run_ids: Sequence[str]) -> Iterator[Any]:
        """Yield these runs' changes, each record's together and oldest first."""
        return self._by_record(change_log.c.run.in_(run_ids))

    def of_keys(self, keys: Iterable[str]) -> Iterator[Any]:
        """Yield all changes to these keys, each record's together and oldest first."""
        return self._by_record(change_log.c.key.in_(list(keys)))

    def _by_record(self, condition: sa.ColumnElement[bool]) -> Iterator[Any]:
        order = change_log.c.key, change_log.c.number, change_log.c.id
        query = sa.select(change_log.c.id).where(change_log.c.place == self.place, condition)
        ids = [id_ for (id_,) in self.database.run(query.order_by(*order))]
        for start in range(0, len(ids), _PAGE):
            page = change_log.c.id.in_(ids[start : start + _PAGE])
            yield from self.database.run(change_log.select().where(page).order_by(*order))


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")
