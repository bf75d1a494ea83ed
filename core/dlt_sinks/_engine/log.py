"""Write the log: each run, which OpenTelemetry is told of too, and each change that it makes."""

import logging
import pickle
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

from opentelemetry import metrics, trace

from dlt_sinks import clock
from dlt_sinks._engine.binding import TableBinding
from dlt_sinks._engine.diff import PlannedWrite
from dlt_sinks._engine.identify import Mapper
from dlt_sinks._engine.model import Setup
from dlt_sinks._engine.pages import LISTS, Scratch, chunks, json_rows
from dlt_sinks._engine.reconcile import Reconciler
from dlt_sinks._engine.send import PendingBatch, PendingChange
from dlt_sinks._engine.service import LOOKUP_SIZE
from dlt_sinks._ledger.formats import SyncHash, dump_row, load_row
from dlt_sinks._ledger.log import LogEntry, read_values
from dlt_sinks._ledger.schema import RUN_COUNTS
from dlt_sinks.errors import Fatal, Rejected, RowsRejected, message_of, root_cause
from dlt_sinks.model import Record, Row
from dlt_sinks.reports import Kind, Outcome, Report
from dlt_sinks.secrets import Secrets, secret_parts
from dlt_sinks.values import as_json, as_text, encodable, printable_lines

_LONGEST_ERROR = 1000

log = logging.getLogger("dlt_sinks")
_tracer, _meter = trace.get_tracer("dlt_sinks"), metrics.get_meter("dlt_sinks")
_runs = _meter.create_counter("dlt_sinks.runs", "{run}", "Runs, by outcome")
_rows = _meter.create_counter("dlt_sinks.rows", "{row}", "Rows, by what became of them")
_requests = _meter.create_counter("dlt_sinks.requests", "{request}", "Requests to the service")
_HELD = "held"
"""The column of a batch's writes that has what each record held, as `dump_row` spells it."""


def new_run_id() -> str:
    """Return an id that sorts by time, and is short enough to type."""
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime(clock.now())) + secrets.token_hex(3)


@contextmanager
def span(name: str, **attributes: str) -> Iterator[trace.Span]:
    """Trace a step. Its exception is left out, since the text may yet hold a secret."""
    with _tracer.start_as_current_span(
        f"dlt_sinks.{name}",
        attributes={f"dlt_sinks.{key}": value for key, value in attributes.items()},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        yield current


@dataclass
class LoggedRun:
    """A run, as its ledgers' logs show it."""

    pipeline: str
    kind: Kind = "run"
    undoes: str | None = None
    id: str = field(default_factory=new_run_id)
    reports: Mapping[str, Report] = field(default_factory=dict)
    """By leg, what it has done so far."""
    finished: Collection[str] = ()
    """The legs of a fan-out that have all their rows, even if the run fails."""

    @contextmanager
    def recording(self, legs: Mapping[str, Setup]) -> Iterator[None]:
        """Note the run as it starts, so that a killed one shows too, and again as it ends.

        `legs` has, for each leg, the sink in whose ledger it is noted.
        """
        began, error = clock.now(), None
        for name, setup in legs.items():
            self._note(name, setup, began, "unfinished", None)
        with span(self.kind, run=self.id, pipeline=self.pipeline) as current:
            try:
                yield
            except BaseException as raised:
                error = root_cause(raised)
                error = getattr(error, "error", error)  # a `RunFailed` holds one
                raise
            finally:
                text = error and _hidden(error, legs)
                for name, setup in legs.items():
                    outcome = self._outcome(name, error)
                    self._note(name, setup, began, outcome, text if outcome == "failed" else None)
                    self._count(name, setup, outcome)
                if error:
                    current.set_status(trace.StatusCode.ERROR, text or None)

    def _outcome(self, leg: str, error: BaseException | None) -> Outcome:
        if error is None or isinstance(error, RowsRejected) or leg in self.finished:
            return "rejected" if self.reports.get(leg, Report()).rejected else "done"
        return "failed" if isinstance(error, Exception) else "interrupted"

    def _note(self, leg: str, setup: Setup, began: float, outcome: Outcome, error: object) -> None:
        report, keep_days = self.reports.get(leg, Report()), setup.settings.shared.keep_days
        values = {
            **{"id": self.id, "pipeline": self.pipeline, "kind": self.kind, "undoes": self.undoes},
            **{"started_at": began, "seconds": clock.now() - began, "outcome": outcome},
            **{"error": error, "has_changes": bool(keep_days)},
            **{name: getattr(report, name) for name in RUN_COUNTS},
            "created": report.created + report.loaded,
        }
        try:
            with setup.open_stream() as stream, stream.database.transaction():
                (own := replace(stream, sink=leg).log).put_run(values)
                if outcome != "unfinished" and self.kind != "undo":
                    own.prune(keep_days)
        except Fatal as failure:  # the run's own error says more
            log.debug("This run is missing from the log. %s", failure)

    def _count(self, leg: str, setup: Setup, outcome: Outcome) -> None:
        sync = {"sink": leg, "stream": setup.stream}
        _runs.add(1, {**sync, "kind": self.kind, "outcome": outcome})
        for table, counts in self.reports.get(leg, Report()).tables.items():
            _requests.add(counts.requests, {**sync, "table": table})
            for result in (*RUN_COUNTS[:-1], "unmatched", "loaded"):
                if count := getattr(counts, result):
                    _rows.add(count, {**sync, "table": table, "result": result})


def _hidden(error: BaseException, legs: Mapping[str, Setup]) -> str:
    """Return an error's text with no secret of a sink's, and none in a URL of the source's."""
    text = message_of(error)
    in_urls = {part for word in text.split() for part in secret_parts(word, whole=False)}
    in_urls.discard("password")  # as in the example URLs of our own advice
    for known in (*(setup.secrets for setup in legs.values()), Secrets(in_urls, shortest=1)):
        text = known.hide(text)
    return printable_lines(text)[:_LONGEST_ERROR]


class ChangeLog:
    """One table's part in a run's log. It does nothing if `keep_days` is 0."""

    def __init__(self, binding: TableBinding, mapper: Mapper) -> None:
        self._binding = binding
        self._mapper = mapper
        self._reads = bool(binding.options.keep_days)
        self.is_on = self._reads and bool(binding.load.run_id) and not binding.service.is_dry_run

    def close(self) -> None:
        if "_held" in vars(self):
            self._held.close()

    # What the records hold

    def note(self, records: Iterable[Record]) -> None:
        """Keep the values of records that were read anyway, so that they are not read again."""
        read = (one for one in records if self._reads and one.remote_id and one.row is not None)
        if rows := [(one.remote_id, pickle.dumps(one.row)) for one in read]:
            self._held.add("held", LISTS.page(["id", "fields"], rows))

    def read_records(self, writes: Iterable[PlannedWrite], reconciler: Reconciler) -> None:
        """Read the records that these writes will change: a hundred to a request."""
        binding, plugin = self._binding, self._binding.plugin
        by_key = binding.has_markers and (plugin.finds_by_scan or plugin.takes("find", "values"))
        if not (self._reads and plugin.has("find") and (by_key or plugin.takes("fetch", "values"))):
            return
        existing = (w for w in writes if w.remote_id and not (w.restores or w.duplicate))
        unread = (
            write
            for page in chunks(existing, LISTS.page_size)
            for known in [self._rows([write.remote_id for write in page])]
            for write in page
            if write.remote_id not in known
        )
        for chunk in chunks(unread, LOOKUP_SIZE):
            if plugin.finds_by_scan:
                found = reconciler.findings.found([write.key for write in chunk])
                self.note(chain.from_iterable(found.values()))
            # A record that is being adopted has no marker to find it by.
            elif by_key and not any(
                SyncHash.read(w.hash_before or "").fields == "." for w in chunk
            ):
                prefixes = list(dict.fromkeys(binding.owner.key_prefix(w.key) for w in chunk))
                self.note(binding.service.find(binding.target, prefixes, values=True))
            else:
                self.note(binding.fetch(str(write.remote_id) for write in chunk).values())

    def with_held(self, batch: PendingBatch) -> PendingBatch:
        """Return the batch with what its records hold. Call it from one thread at a time."""
        if not (self.is_on and "_held" in vars(self)):
            return batch
        rows = self._rows(ids := batch.writes.values("remote_id"))
        texts = [dump_row(rows[id_]) if id_ in rows else None for id_ in ids]
        return PendingBatch(
            batch.writes.plus({_HELD: batch.writes.layout.vector(texts)}), batch.rows
        )

    def _rows(self, remote_ids: Sequence[str | None]) -> dict[str, Row]:
        if "_held" not in vars(self):
            return {}
        query = "SELECT id, fields FROM held WHERE id IN (SELECT value FROM json_each(?))"
        return {id_: pickle.loads(row) for id_, row in self._held.run(query, as_json(remote_ids))}

    @cached_property
    def _held(self) -> Scratch:
        return Scratch("CREATE TABLE held (id TEXT PRIMARY KEY ON CONFLICT IGNORE, fields BLOB);")

    # Entries

    def entries(self, batch: PendingBatch) -> list[LogEntry | None]:
        """Return the entry of each of a batch's writes."""
        binding, changes = self._binding, batch.changes
        if not self.is_on:
            return [None] * len(batch)
        run = str(binding.load.run_id)
        if changes and (binding.can_patch or any(one.added for one in changes)):
            held = batch.writes.values(_HELD)
            rows = self._mapper.fields(batch.rows, creating=True).rows()
            return list(map(self._entry, changes, batch.rows.rows(), rows, held))
        # Whole rows are spelt by column, which is several times faster.
        ops = [one.write.op for one in changes] if changes else batch.writes.values("op")
        after = json_rows(self._mapper.fields(batch.rows, creating=True))
        details = zip(ops, *map(batch.writes.values, ["remote_id", _HELD]), after, strict=True)
        return [
            LogEntry(run, op, None, None, sent)
            if op == "create"
            else LogEntry(
                run, op, id_, held and _json(load_row(held)), None if op == "delete" else sent
            )
            for op, id_, held, sent in details
        ]

    def key_values(self, one: PendingChange, entry: LogEntry | None) -> str:
        """Return the key to log a write under. A rebuilt ledger knows none for a delete."""
        table = self._binding.table
        if one.change.key or not (entry and entry.before and table.key):
            return one.key_values
        held = read_values(entry.before) or {}
        return dump_row({c.name: held.get(c.field) for c in table.columns if c.name in table.key})

    def _entry(self, one: PendingChange, row: Row, fields: Row, held: str | None) -> LogEntry:
        binding, write = self._binding, one.write
        run, columns = str(binding.load.run_id), binding.table.columns
        before = None if held is None or write.op == "create" else load_row(held)
        if write.op == "delete":
            return LogEntry(run, "delete", write.remote_id, _json(before) if before else None, None)
        after = fields if write.position is not None else {}
        added = one.added or {}
        after |= {c.field: added[c.name] for c in columns if c.name in added}
        if write.op == "create":
            after = {name: value for name, value in after.items() if value is not None}
        elif binding.can_patch and isinstance(one.change.payload, dict):
            sent = self._sent_fields(one, row, before or {})
            after = {name: value for name, value in after.items() if name in sent}
            before = before and {name: value for name, value in before.items() if name in sent}
        op = "restore" if write.restores else write.op
        return LogEntry(
            run, op, write.remote_id, None if before is None else _json(before), _json(after)
        )

    def _sent_fields(self, one: PendingChange, row: Row, before: Row) -> set[str]:
        """Return the fields that an update writes, with any that shares a cell with one of them.

        The end of a date range has no cell of its own, and shows only in its start's.
        """
        binding, payload = self._binding, one.change.payload
        sent = [binding.columns_by_id[id_] for id_ in payload if id_ in binding.columns_by_id]
        fields, values = {column.field for column in sent}, {c.name: row.get(c.name) for c in sent}
        for column in binding.cell_sharers:
            old, new = before.get(column.field), row.get(column.name)
            with suppress(Rejected):
                if as_text(old) != as_text(new) and self._differ(values, column.name, old, new):
                    fields.add(column.field)
        return fields

    def _differ(self, values: Row, column: str, old: Any, new: Any) -> bool:
        values = {n: v for n, v in values.items() if n not in self._binding.rules.links}
        first, second = (self._mapper.patch(values | {column: one}) for one in (old, new))
        return bool(first != second)


def _json(row: Row) -> str:
    return encodable(as_json(row))
