"""`verify()` and `replay()`: put a target right between runs, without its source.

An audit compares every record with its markers and the ledger. Its writes are the repair.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, count, groupby

import dlt

from dlt_sinks._dlt.package import empty_load
from dlt_sinks._dlt.state import rewind_tables
from dlt_sinks._engine.diff import Duplicate, PlannedWrite, remove_duplicate
from dlt_sinks._engine.links import Resolver
from dlt_sinks._engine.load import deliver, open_session, sync_load, with_linked
from dlt_sinks._engine.log import LoggedRun
from dlt_sinks._engine.model import Load, Progress
from dlt_sinks._engine.pages import LISTS, chunks
from dlt_sinks._engine.patches import with_values
from dlt_sinks._engine.reconcile import (
    Answer,
    Findings,
    Lookup,
    by_number,
    open_lookup,
    slot_of,
)
from dlt_sinks._engine.service import LOOKUP_SIZE
from dlt_sinks._engine.sync import TableSync, Totals
from dlt_sinks._ledger.formats import BEGUN, DOUBTED, POSITION, LedgerRecord, SyncHash, load_row
from dlt_sinks._ledger.log import read_values
from dlt_sinks._operations.attach import setup_of
from dlt_sinks.errors import ConfigError
from dlt_sinks.model import Record, Row
from dlt_sinks.reports import Drift, Kind, Report, Verification, texts

_CANNOT_READ = "this sink cannot read its records back, so it cannot be verified."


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
        result = _verify_stream(load, repair, progress)
        if waiting := {one.table for one in result.drift if one.repair == "next run"}:
            with load.open_stream() as stream:  # or a cursor would keep those rows away
                rewind_tables(stream, pipeline.pipeline_name, waiting)
    return result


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


def _verify_stream(load: Load, repair: bool, progress: Progress) -> Verification:
    """Audit a stream's records, and repair them if asked."""
    with load.locked_stream() as stream:
        if not load.plugin.can_look:
            raise ConfigError(_CANNOT_READ)
        tables = [table for table in load.idle_tables if load.settings.takes(table.name)]
        with open_session(load, with_linked(load, tables), stream, progress, Audit) as session:
            session.each(TableSync.plan)
            if repair:
                deliver(session)
            audits = session.syncs.values()
            return Verification(
                checked=sum(audit.checked for audit in audits),
                uncompared=sum(audit.uncompared for audit in audits),
                drift=[one for audit in audits for one in audit.drift],
                requests=session.service.pacer.requests,
            )


@dataclass
class _Finding:
    drift: Drift
    key: str
    known: LedgerRecord
    record: Record | None
    position: int | None = None
    """Of its row, if a past load has it."""
    is_bare: bool = False
    """It is a copy, and holds nothing that the original lacks."""


class Audit(TableSync):
    """Finds the records that have drifted, and plans the writes that repair them."""

    checked = uncompared = 0
    _findings: list[_Finding]

    @property
    def drift(self) -> list[Drift]:
        return [finding.drift for finding in self._findings]

    def finish(self) -> None:
        ledger = self.binding.ledger
        refused = {held.key for held in ledger.quarantine if held.id not in self._held_before}
        for one in self._findings:
            waits = one.position is None and one.drift.kind != "duplicated"
            one.drift.repair = "refused" if one.key in refused else "next run" if waits else "done"
            if waits and one.record is None:
                # Under append a deleted record stays deleted, unless its content is unknown.
                number, sync_hash, remote_id, key_values, _ = one.known
                blank = str(sync_hash._replace(content=""))
                ledger.settle([(one.key, number, blank, remote_id, key_values)])

    def _plan(self) -> None:
        binding = self.binding
        self._findings, self._planned_target = [], binding.target
        self.checked = self.uncompared = 0
        self._held_before = {held.id for held in binding.ledger.quarantine}
        self.was_empty = binding.ledger.is_empty()
        if not binding.exists or binding.table.update_only:  # which has no records of its own
            return
        binding.wait_until(binding.quiet_at(binding.ledger.written_at))
        self.reconciler.lookup = lookup = open_lookup(binding.service, binding.target, since=None)
        if lookup is None or not lookup.can_scan:
            raise ConfigError(_CANNOT_READ)
        self.reconciler.has_scanned = True
        with closing(Findings()) as shown:
            shown.scan(lookup, binding, values=True)
            shown.add_keys(binding.ledger.keys())
            # A key with an open intent is the next run's business.
            settled = (key for key in shown.all_keys() if key not in self.reconciler.intents)
            for keys in chunks(settled, LOOKUP_SIZE):
                self._findings += self._audit(lookup, keys, shown.found(keys))
        self._find_rows()
        self.stage.add_writes(self._repairs())
        self.totals = Totals(self.stage.count_writes())

    def _replan(self) -> None:
        self.stage.clear()
        self._plan()

    def _audit(self, lookup: Lookup, keys: list[str], found: Answer) -> Iterator[_Finding]:
        known = self.binding.ledger.records(keys)
        listed = {record.remote_id for records in found.values() for record in records}
        ids = {record.remote_id for records in known.values() for record in records}
        by_id = lookup.fetch([id_ for id_ in ids - listed if id_], values=True)
        for key in keys:
            believed, shown = {one.number: one for one in known[key]}, by_number(found[key])
            for number in sorted(believed.keys() | shown.keys()):
                self.checked += 1
                ours, copies = believed.get(number), shown[number]
                if ours and ours.remote_id in by_id:
                    copies[ours.remote_id] = by_id[ours.remote_id]
                if copies:
                    yield from self._compare(key, ours or LedgerRecord(number, SyncHash()), copies)
                elif ours and not lookup.may_miss(self.binding.owner.sync_key(key, number), ours):
                    yield self._finding("deleted", key, ours, None)

    def _compare(
        self, key: str, known: LedgerRecord, shown: dict[str | None, Record]
    ) -> Iterator[_Finding]:
        record = shown.pop(known.remote_id if known.remote_id in shown else next(iter(shown)))
        sync_hash = SyncHash.read(record.sync_hash)
        is_marked = slot_of(self.binding, record) == (key, known.number) and sync_hash != SyncHash()
        known = known._replace(
            remote_id=record.remote_id, sync_hash=sync_hash if is_marked else known.sync_hash
        )
        self.uncompared += record.row is None
        if not is_marked or self._is_edited(record, sync_hash):
            yield self._finding("edited", key, known, record)
        for copy in shown.values():
            finding = self._finding("duplicated", key, known, copy)
            finding.is_bare = self._is_bare(copy, record)
            yield finding

    def _is_bare(self, copy: Record, original: Record) -> bool:
        binding = self.binding
        if self._is_edited(copy, SyncHash.read(copy.sync_hash)):
            return False
        copied, kept = (self.binding.row_of(one.row) for one in (copy, original))
        if any(copied.get(name) != kept.get(name) for name in binding.rules.create_only):
            return False
        return not binding.service.has_additions(binding.target, copy)

    def _is_edited(self, record: Record, sync_hash: SyncHash) -> bool:
        if sync_hash.content in ("", BEGUN):
            return True
        if record.row is None:
            return False
        row = self.binding.row_of(record.row)
        return not self.mapper.is_unedited(row, sync_hash) or bool(
            self._wrong_links(row, sync_hash)
        )

    def _wrong_links(self, row: Row, sync_hash: SyncHash) -> list[str]:
        _, expected = Resolver(self.binding, self.mapper).resolve(sync_hash)
        return [
            name for name, ids in expected.items() if set(ids or ()) != set(row.get(name) or ())
        ]

    def _finding(self, kind: str, key: str, known: LedgerRecord, record: Record | None) -> _Finding:
        values = load_row(known.key_values)
        if not values and record and record.row:
            values = self.mapper.key_values(self.binding.row_of(record.row))
        remote_id = record.remote_id if record else known.remote_id
        drift = Drift(self.binding.table.name, kind, texts(values), remote_id)  # type: ignore[arg-type]
        return _Finding(drift, key, known, record)

    def _find_rows(self) -> None:
        """Look through past loads, newest first, and then the log, for the rows as written."""
        mapper, past = self.mapper, self.binding.source.past_rows
        wanted: defaultdict[tuple[str, str], list[_Finding]] = defaultdict(list)
        for one in self._findings:
            if one.drift.kind != "duplicated" and one.known.sync_hash.content not in ("", BEGUN):
                wanted[_identity(one.key), one.known.sync_hash.content].append(one)
        positions = count()
        logged = self._logged_rows([key for key, _ in wanted if key != POSITION])
        rows = (chunks(source, LISTS.page_size) for source in (past() if past else (), logged))
        for chunk in chain.from_iterable(rows) if wanted else ():
            page = mapper.identify(self.binding.page_of(chunk), 0)
            layout, good = page.rows.layout, page.good
            keys, hashes = layout.values(layout.pick(page.keys, good)), layout.values(page.hashes)
            for index, key, text in zip(good, keys, hashes, strict=True):
                if found := wanted.pop((_identity(key), SyncHash.read(text).content), None):
                    row, position = chunk[index], next(positions)
                    self.stage.add_rows(position, page.rows.take([index]))
                    for one in found:
                        one.position, one.drift.key = position, texts(mapper.key_values(row))
                        self._name_edits(one, row)
            if not wanted:
                return

    def _logged_rows(self, keys: Iterable[str]) -> Iterator[Row]:
        """Yield each record's row as the change log adds it up."""
        for chunk in chunks(keys, LISTS.page_size):
            entries = self.binding.ledger.log.of_keys(chunk)
            for _, group in groupby(entries, lambda entry: (entry.key, entry.number)):
                fields: Row = {}
                for entry in group:
                    fields |= read_values(entry.after) or {}
                yield self.binding.row_of(fields) | load_row(entry.key_values)

    def _name_edits(self, finding: _Finding, row: Row) -> None:
        if finding.record and finding.record.row is not None:
            held, expected = self.binding.row_of(finding.record.row), self.mapper.seen(row)
            links, drift = self._wrong_links(held, finding.known.sync_hash), finding.drift
            for column in self.binding.table.columns:
                name = column.name
                if name in links or self.mapper.seen({**row, name: held[name]}) != expected:
                    drift.fields.append(column.field)
                    drift.expected[column.field], drift.found[column.field] = (
                        row.get(name),
                        held[name],
                    )

    def _repairs(self) -> Iterable[PlannedWrite]:
        for one in self._findings:
            known, record = one.known, one.record
            if record and one.drift.kind == "duplicated":
                # A copy that people have changed is theirs now, and only loses our markers.
                copy = Duplicate(known.number, str(record.remote_id), one.is_bare)
                yield remove_duplicate(one.key, copy)
            elif record is None:
                if one.position is not None:
                    sync_hash = known.sync_hash._replace(adopted=False, fields="")
                    yield PlannedWrite(
                        "create", one.key, known.number, str(sync_hash), one.position
                    )
            elif one.position is not None:
                yield self._rewrite(one.key, known, one.position)
            elif known.sync_hash.content and self.binding.can_patch:
                # With its content unknown, any run that has the row writes it, from any ledger.
                sync_hash = self._in_doubt(known.sync_hash)._replace(content="", seen="")
                yield PlannedWrite.on("update", one.key, known._replace(sync_hash=sync_hash))

    def _rewrite(self, key: str, known: LedgerRecord, position: int) -> PlannedWrite:
        write = PlannedWrite.on("update", key, known, position)
        return write._replace(hash_before=str(self._in_doubt(known.sync_hash)))

    def _in_doubt(self, sync_hash: SyncHash) -> SyncHash:
        """Return a hash under which every field is written, but those left to people's values."""
        binding = self.binding
        if not binding.can_patch:
            return sync_hash
        columns = binding.columns_by_id.items()
        values = {i: DOUBTED for i, column in columns if column.name not in binding.lenient}
        return with_values(binding, sync_hash, values)


def _identity(key: str) -> str:
    """Return the key to look for a row by. All rows that are known by position share one."""
    return POSITION if key.startswith(POSITION) else key
