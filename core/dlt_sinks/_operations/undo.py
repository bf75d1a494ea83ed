"""`undo()`: take back what a run changed, going by its entries in the change log.

The plan compares each record, as it is now, with what it held before the run and after it. So an
undo that is repeated, as after a crash, writes only what is left to do.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import dlt
from dlt.pipeline.exceptions import PipelineStepFailed

from dlt_sinks._dlt.backlog import pending_packages
from dlt_sinks._dlt.destination import driver_of
from dlt_sinks._dlt.package import empty_load
from dlt_sinks._dlt.run import Run
from dlt_sinks._dlt.state import rewind_tables
from dlt_sinks._engine.diff import PlannedWrite
from dlt_sinks._engine.links import Resolver
from dlt_sinks._engine.load import deliver, open_session, table_plan, with_linked
from dlt_sinks._engine.model import Load, Progress, Setup
from dlt_sinks._engine.pages import chunks
from dlt_sinks._engine.patches import SPARED, Patch, cells, value_digest, with_values
from dlt_sinks._engine.record import Journal, RecordJournal
from dlt_sinks._engine.send import ChangeMaker, PendingBatch
from dlt_sinks._engine.service import LOOKUP_SIZE, DryRunService, Service
from dlt_sinks._engine.sync import TableSync, Totals
from dlt_sinks._ledger.formats import (
    DOUBTED,
    DeletedRecord,
    FieldDigest,
    LedgerRecord,
    Refusal,
    SyncHash,
    load_row,
    read_fields,
    read_links,
    slots_of,
    spell_links,
)
from dlt_sinks._ledger.log import RunSpan, read_values
from dlt_sinks._ledger.stream import Stream
from dlt_sinks._operations.attach import setup_of
from dlt_sinks._operations.plan import on_copies
from dlt_sinks.convert import shown
from dlt_sinks.errors import ConfigError, Rejected, root_cause
from dlt_sinks.fields import field_digest
from dlt_sinks.model import Column, Record, Row
from dlt_sinks.reports import Left, PastRun, TablePlan, Undo, texts
from dlt_sinks.secrets import wrap_errors
from dlt_sinks.values import as_json

_CANNOT_READ = "this sink cannot read its records back, so it cannot undo. Nothing was written."
_UNKNOWN = object()
"""In place of a value that neither the target nor the log can tell."""
_THEIRS = "!"
"""As a value in a write's `hash_before`: send the links that a person had set, not the row's."""


def undo(
    pipeline: dlt.Pipeline,
    run: str | PastRun | None = None,
    *,
    dry_run: bool = False,
    sink: str | None = None,
) -> Undo:
    """Remove what a run created, put back what it changed, and restore what it deleted.

    What has been edited since is left, and listed in the result's `left`. A repeated undo writes
    only what is still to do. The next run reads the source from its start.

    Args:
        pipeline: One that has loaded a sink.
        run: The run, or its id. By default the last that wrote and was not itself an undo. Any
            broken-off runs just before it, whose loads it finished, are taken back with it.
        dry_run: Return the plan, and write nothing.
        sink: For a fan-out, the name of the leg.
    """
    setup = setup_of(pipeline, sink)
    name, run_id = setup.settings.name, run.id if isinstance(run, PastRun) else run
    with wrap_errors(name):
        _check_undoable(setup)
    try:
        with (
            on_copies(pipeline, with_log=True)
            if dry_run
            else driver_of(pipeline).running() as current
        ):
            return _undo(current, name, run_id, dry_run)
    except PipelineStepFailed as failure:
        raise root_cause(failure) from None


def _undo(run: Run, name: str, run_id: str | None, dry_run: bool) -> Undo:
    setup, progress = run.legs.sinks[name], Progress()
    with setup.open_stream() as stream:
        span = _chosen(stream, run_id)

    def before_writing() -> None:
        with setup.open_stream() as stream:
            _forget_unwritten(run, name, stream, span)
            rewind_tables(stream, run.pipeline.pipeline_name, stream.latest_tables())

    run.entry.undoes = span.ids[0]
    load = replace(empty_load(run.pipeline, setup), undoes=span.ids, is_repair=False)
    with nullcontext() if dry_run else run.logged("undo", only=name):
        try:
            return _undo_runs(load, progress, before_writing, is_dry_run=dry_run)
        finally:
            run.entry.reports = {name: progress.report}


def _chosen(stream: Stream, run_id: str | None) -> RunSpan:
    span = stream.log.span(run_id)
    if span and not run_id and (unwritten := stream.log.unwritten_run()):
        raise ConfigError(
            f"the last run wrote nothing, so name the run to take back: {unwritten}, to drop the "
            f"rows that it left pending or in quarantine, or {span.ids[0]}, the last that wrote."
        )
    if span is None:
        which = f"no run {run_id!r}" if run_id else "no run that wrote anything"
        raise ConfigError(f"the log of {stream.name!r} has {which}. `dlt-sinks status` lists them.")
    if not span.has_changes:
        raise ConfigError(
            f"the log does not have the changes of the run {span.ids[0]}, which are kept for "
            "`keep_days`. Nothing was written. Correct the source and run again."
        )
    return span


def _forget_unwritten(run: Run, name: str, stream: Stream, span: RunSpan) -> None:
    """Drop the run's rows that are pending or in quarantine, or a later run would write them."""

    def is_of_run(load_id: str) -> bool:
        return span.began <= float(load_id) < span.ended

    for package in pending_packages(run.pipeline):
        was_begun = package.has(name, "begun") and float(package.id) < span.ended
        if (is_of_run(package.id) or was_begun) and not package.is_over_for(name):
            package.write(name, "discarded")
            stream.loads.close([package.id])
    for ledger in stream.latest_tables().values():
        held = [one.id for one in ledger.quarantine if one.row is not None]
        ledger.quarantine.remove(id_ for id_ in held if is_of_run(id_.partition("/")[0]))


def _check_undoable(setup: Setup) -> None:
    """Raise `ConfigError` if a sink has no way to take a run back."""
    plugin = setup.plugin
    if plugin.description.notifies or plugin.is_by_key:
        raise ConfigError(
            "this sink cannot undo: its messages may have been read. Nothing was written. "
            "Correct the source and run again."
        )
    if not (plugin.has("find") and plugin.takes("fetch", "values")):
        raise ConfigError(_CANNOT_READ)


def _undo_runs(load: Load, progress: Progress, gate: Callable[[], None], is_dry_run: bool) -> Undo:
    """Take back the runs that `load.undoes` names. `gate` is called before the first write."""
    with load.locked_stream() as stream:
        names = set(stream.log.tables_written_by(load.undoes).values())
        tables = [table for table in load.idle_tables if table.name in names]
        if unknown := names.difference(table.name for table in tables):
            raise ConfigError(
                f"the pipeline knows no table {min(unknown)!r} here. Undo on the machine that "
                "made the run, or run the corrected source first."
            )
        service = DryRunService if is_dry_run else Service
        with open_session(
            load, with_linked(load, tables), stream, progress, UndoSync, service
        ) as session:
            session.each(TableSync.plan)
            gate()
            deliver(session)
            result = Undo(run=load.undoes[0])
            for name, sync in session.syncs.items():
                table = table_plan(sync) if is_dry_run else TablePlan(**vars(sync.report))
                result.include(name, table)
                result.seconds += table.seconds
                result.left += sync.left
            return result


@dataclass
class _NetChange:
    """All that the run did to one record. Values are by field."""

    key: str
    number: int
    key_values: str
    first_op: str
    hash_before: SyncHash | None
    last_op: str = ""
    sync_hash: SyncHash = field(default_factory=SyncHash)
    remote_id: str | None = None
    before: Row = field(default_factory=dict)
    after: Row = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Sequence[Any]) -> "_NetChange":
        first = entries[0]
        was = None if first.stamp_before is None else SyncHash.read(first.stamp_before)
        change = cls(first.key, first.number, first.key_values, first.op, was)
        for entry in entries:
            change.last_op, change.sync_hash = entry.op, SyncHash.read(entry.stamp)
            change.remote_id = entry.remote_id or change.remote_id
            change.before = (read_values(entry.before) or {}) | change.before
            change.after |= read_values(entry.after) or {}
        return change


class UndoSync(TableSync):
    """Plans the writes that reverse the runs which `Load.undoes` names."""

    left: list[Left]

    def relink(self) -> None:
        """Write the links, and release the records that the run adopted."""
        super().relink()
        ledger = self.binding.ledger
        for slots in chunks(self._adopted, LOOKUP_SIZE):
            known = ledger.records([key for key, _ in slots])
            ours = [(key, one) for key, n in slots for one in known[key] if one.number == n]
            if writes := [PlannedWrite.on("delete", key, one) for key, one in ours]:
                self._send([PendingBatch.without_rows(writes)])

    def finish(self) -> None:
        journal: Any = self.journal
        self.left += journal.refused

    def _new_journal(self) -> Journal:
        return _UndoJournal(self.binding, self.stage, self.reconciler, self.report)

    def _find_records(self) -> None:
        """Do nothing, since the plan has said which record each write is for."""

    def _replan(self) -> None:
        self.stage.clear()
        self._reverse_changes()

    def _plan(self) -> None:
        binding, ledger = self.binding, self.binding.ledger
        tables = binding.stream.log.tables_written_by(binding.load.undoes)
        if ledger.id in tables and not binding.plugin.has("fetch"):
            raise ConfigError(_CANNOT_READ)
        if ledger.id not in tables and binding.table.name in tables.values():
            raise ConfigError(
                "that run wrote to another target than the options now name, so nothing was "
                "written. Give the undo the options that the run had."
            )
        if binding.table.update_only:
            ledger.log_in_doubt(slots_of(self.reconciler.intents))
        elif binding.exists:
            self.reconciler.run(self.stage, was_empty=False)
            self.reconciler.look_up({one.key for one in ledger.log.of_runs(binding.load.undoes)})
        self._reverse_changes()

    def _reverse_changes(self) -> None:
        binding, ledger, position = self.binding, self.binding.ledger, 0
        self._planned_target = binding.target
        self.left = []
        self._adopted: list[tuple[str, int]] = []
        self._undone: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
        """By record, the fields that a finished undo has put back. People may have edited since."""
        for entry in ledger.log.of_runs(binding.stream.log.finished_undos(binding.load.undoes[0])):
            self._undone[entry.key, entry.number].update(read_values(entry.after) or ())
        entries = groupby(ledger.log.of_runs(binding.load.undoes), lambda e: (e.key, e.number))
        for changes in chunks((_NetChange.of([*group]) for _, group in entries), LOOKUP_SIZE):
            writes: list[PlannedWrite] = []
            rows: list[Row] = []
            for write, row in self._reversed(changes):
                writes.append(write._replace(position=position + len(rows)) if row else write)
                rows += [row] if row else []
            if rows:
                self.stage.add_rows(position, binding.page_of(rows))
            self.stage.add_writes(writes)
            position += len(rows)
            if not binding.rules.validity:  # or a later run would send the undone rows again
                keys = [change.key for change in changes]
                kept = zip(keys, ledger.versions(keys), strict=True)
                ledger.put_versions((key, {}) for key, row in kept if row)
        self.totals = Totals(self.stage.count_writes())

    def _reversed(self, changes: list[_NetChange]) -> Iterator[tuple[PlannedWrite, Row | None]]:
        """Yield the write, and the row, that takes back each of these that needs one."""
        binding, keys = self.binding, [change.key for change in changes]
        records, deleted = binding.ledger.records(keys), binding.ledger.deleted(keys)
        known = [self._known(change, records[change.key]) for change in changes]
        ids = [
            ours.remote_id if ours else change.remote_id if change.sync_hash.adopted else None
            for change, ours in zip(changes, known, strict=True)
        ]
        shown_now = binding.fetch(filter(None, ids))
        if any(record.row is None for record in shown_now.values()):
            raise ConfigError(_CANNOT_READ)
        self.journal.changes.note(shown_now.values())
        self._ever_sent = cache(partial(self._read_ever_sent, keys))
        for change, ours, remote_id in zip(changes, known, ids, strict=True):
            record = shown_now.get(remote_id or "")
            if (undone := self._undone.get((change.key, change.number))) is not None:
                change.after = {n: value for n, value in change.after.items() if n not in undone}
                if change.first_op == change.last_op == "update" and ours and record:
                    yield from self._put_back(change, ours, record)
            elif change.sync_hash.by not in ("", binding.by):
                self._leave(change, None, "the table's key has changed since")
            elif change.first_op in ("create", "restore"):
                if change.last_op != "delete" and ours and record:
                    yield from self._remove(change, ours, record)
            elif change.last_op == "delete":
                if not ours and change.hash_before is not None:
                    yield from self._bring_back(
                        change, record, deleted.get((change.key, change.number))
                    )
            elif ours and record:
                yield from self._put_back(change, ours, record)
            elif change.hash_before is not None:
                self._leave(change, None, "it has been deleted since")

    def _known(self, change: _NetChange, records: Sequence[LedgerRecord]) -> LedgerRecord | None:
        ours = next((one for one in records if one.number == change.number), None)
        if not ours and self.binding.table.update_only:  # the run may have died as it adopted
            return LedgerRecord(
                change.number, change.sync_hash, change.remote_id, change.key_values
            )
        return ours

    # What the run created

    def _remove(
        self, change: _NetChange, ours: LedgerRecord, record: Record
    ) -> Iterator[tuple[PlannedWrite, None]]:
        binding, now = self.binding, self.binding.row_of(record.row)
        is_new = change.first_op == "create"
        sent = self._by_column(change.after)
        written = [c for c in binding.table.columns if is_new or c.name in sent]
        sent = dict.fromkeys(now) | sent if is_new else now | sent
        if edited := [c for c in written if self._is_edited(c, now, sent, change.sync_hash)]:
            self._leave(change, None, f"{edited[0].field!r} has been edited since")
        elif not (is_new or self.mapper.is_unedited(now, change.sync_hash)):
            self._leave(change, None, "someone has edited it")
        elif self._has_additions(record):
            self._leave(change, None, f"someone has added to it{' since' * is_new}")
        else:
            yield PlannedWrite.on("delete", change.key, ours), None

    def _has_additions(self, record: Record) -> bool:
        """Return whether people have added to a record. `untouched` may miss a page's body."""
        binding = self.binding
        if record.has_additions is None and binding.plugin.has("has_additions"):
            return binding.service.has_additions(binding.target, record)
        return bool(record.has_additions)

    # What it changed

    def _put_back(
        self, change: _NetChange, ours: LedgerRecord, record: Record
    ) -> Iterator[tuple[PlannedWrite, Row]]:
        binding, now = self.binding, self.binding.row_of(record.row)
        was = change.hash_before or SyncHash(by=ours.sync_hash.by, fields=".", adopted=True)
        after = now | self._by_column(change.after)
        before = now | self._by_column(change.before)
        due, unknown = [], []
        for name in sorted(change.after.keys() - {c.field for c in binding.table.columns}):
            reason = "the options no longer send it. Undo again with those that the run had"
            self._leave(change, Column(name, name, None), reason)
        for column in (c for c in self._compared if c.field in change.after):
            is_overtaken = self._digests(column, ours.sync_hash) not in (
                self._digests(column, change.sync_hash),
                self._digests(column, was),
            )
            is_back = self._digests(column, ours.sync_hash) == self._digests(column, was)
            value = before[column.name] = self._value_before(change, column, was)
            is_known = value is not _UNKNOWN
            if (
                is_known
                and self._is_same(column, now, before)
                and (is_back or self._shows(column, after, before))
            ):
                continue
            if is_overtaken or self._is_edited(column, now, after, change.sync_hash):
                self._leave(
                    change, column, f"it has been edited since, to {shown(now[column.name])}"
                )
            elif not is_known:
                self._leave(change, column, "its earlier value is not known. The next run sets it")
                unknown.append(column)
            else:
                due.append(column)
        if change.hash_before is None and not binding.table.update_only:
            self._adopted.append((change.key, change.number))
        if ours.sync_hash == change.sync_hash:
            sync_hash = was
        elif due:
            sync_hash = self._mixed(ours.sync_hash, was, due)
        else:
            return
        names = [column.name for column in (*due, *binding.cell_sharers)]
        row = now | {name: before[name] for name in names} | load_row(change.key_values)
        write = PlannedWrite.on("update", change.key, ours)
        theirs = [c for c in due if c.name in binding.linked and self._has_other_links(c, row, was)]
        yield (
            self._writing(write, self._doubted(sync_hash, unknown), due, theirs),
            self._writable(row),
        )

    def _has_other_links(self, column: Column, row: Row, sync_hash: SyncHash) -> bool:
        """Return whether a row links to a record that the sync had not linked it to."""
        resolver, ours = (
            Resolver(self.binding, self.mapper),
            read_links(sync_hash.links).get(column.name, {}),
        )
        return any(
            resolver.digest(column.name, id_) not in ours.values() for id_ in row[column.name] or ()
        )

    def _mixed(self, sync_hash: SyncHash, was: SyncHash, columns: Sequence[Column]) -> SyncHash:
        """Return a later run's hash, with the parts for these columns as they once were."""
        links, old = dict(read_links(sync_hash.links)), read_links(was.links)
        links |= {c.name: old.get(c.name, {}) for c in columns if c.link}
        sync_hash = sync_hash.unknown()._replace(links=spell_links(links))
        if not sync_hash.fields:
            return sync_hash
        digests = {
            i: d if was.fields else DOUBTED
            for c in columns
            for i, d in self._digests(c, was).items()
        }
        return with_values(self.binding, sync_hash, digests)

    # What it deleted

    def _bring_back(
        self, change: _NetChange, released: Record | None, gone: DeletedRecord | None
    ) -> Iterator[tuple[PlannedWrite, Row]]:
        binding, was = self.binding, change.hash_before or SyncHash()
        write = PlannedWrite("create", change.key, change.number, "", None, None, change.key_values)
        if (
            gone
            and gone.sync_hash.content not in ("", change.sync_hash.content)
            and change.sync_hash.content
        ):
            self._leave(change, None, "it has been changed and deleted again since")
            return
        if change.sync_hash.adopted:
            if not released or released.sync_key:
                self._leave(change, None, "it has been deleted or taken over since")
                return
            write = write._replace(op="update", remote_id=released.remote_id)
        elif gone and binding.plugin.description.has_trash:
            write = write._replace(op="update", remote_id=gone.remote_id, restores=True)
        elif gone and gone.backup is not None:
            write = write._replace(restores=True)
        elif not change.before:
            self._leave(change, None, "what it held is not known. The next run makes it anew")
            return
        else:
            was = was.unknown()
        row = dict.fromkeys(column.name for column in binding.table.columns)
        row |= self._by_column(change.before)
        # Only what the run changed first, or what no backup holds, has to be written.
        due = [c for c in self._compared if c.field in change.after]
        unsaved = [c for c in self._compared if write.op == "create" and self._is_unsaved(c, gone)]
        row |= {c.name: self._value_before(change, c, was) for c in (*due, *unsaved)}
        unknown = [c for c in self._compared if row[c.name] is _UNKNOWN]
        row |= {column.name: None for column in unknown} | load_row(change.key_values)
        due = [column for column in due if column not in unknown]
        yield self._writing(write, self._doubted(was, unknown), due), self._writable(row)

    def _is_unsaved(self, column: Column, gone: DeletedRecord | None) -> bool:
        return not (gone and gone.backup and gone.backup.keys() & self._ids(column))

    # Values

    def _value_before(self, change: _NetChange, column: Column, was: SyncHash) -> Any:
        """Return what a field held. For one that does not read back, its digest finds it."""
        row = self._by_column(change.before)
        sent = set(self._digests(column, was).values()) - {""}
        is_read = column.field in change.before
        if column.link or (is_read and (not sent or self._seen(column, row))):
            return row.get(column.name)
        if change.hash_before is not None and was.fields and not sent:
            return None
        earlier = (one.get(column.field) for one in self._ever_sent()[change.key])
        for value in [row.get(column.name), *earlier]:
            with suppress(Rejected):
                if sent & set(map(value_digest, self.mapper.patch({column.name: value}).values())):
                    # If that reads back and was not read, someone had emptied the field.
                    is_emptied = is_read and self._seen(column, {column.name: value})
                    return row.get(column.name) if is_emptied else value
        reads_back = is_read and self._seen(column, self._by_column(change.after))
        return row.get(column.name) if reads_back else _UNKNOWN

    def _read_ever_sent(self, keys: Iterable[str]) -> Mapping[str, list[Row]]:
        sent = defaultdict(list)
        for entry in self.binding.ledger.log.of_keys(keys):
            sent[entry.key].append(read_values(entry.after) or {})
        return sent

    def _is_edited(self, column: Column, now: Row, sent: Row, sync_hash: SyncHash) -> bool:
        if column.link:  # a link goes by itself when its record does
            ids, sent_ids = set(now[column.name] or ()), set(sent[column.name] or ())
            live = Resolver(self.binding, self.mapper).resolve(sync_hash)[1].get(column.name) or ()
            return not sent_ids.intersection(live) <= ids <= sent_ids
        return not self._is_same(column, now, sent)

    def _shows(self, column: Column, *rows: Row) -> bool:
        """Return whether any of these values reads back.

        If none does, only digests tell them apart.
        """
        return any(self._seen(column, row) for row in rows)

    def _is_same(self, column: Column, first: Row, second: Row) -> bool:
        return self._seen(column, first) == self._seen(column, second)

    def _seen(self, column: Column, row: Row) -> str:
        """Return what a column's value reads back as. It is empty if that is nothing."""
        binding, mapper, value = self.binding, self.mapper, row.get(column.name)
        if not binding.can_patch:
            return "" if value is None else as_json(value)
        sharers = {one.name: row.get(one.name) for one in binding.cell_sharers}
        try:
            visible = mapper.visible(mapper.patch({**sharers, column.name: value}))
        except Rejected:  # people may have put there what we never could
            return as_json(value)
        own = {id_: visible[id_] for id_ in self._ids(column) if visible.get(id_) is not None}
        return as_json(own) if own else ""

    def _by_column(self, fields: Row) -> Row:
        return {c.name: fields[c.field] for c in self.binding.table.columns if c.field in fields}

    def _writable(self, row: Row) -> Row:
        """Return the row without the values that the sink could read and cannot write."""
        for name in list(row) if self.binding.can_patch else ():
            try:
                self.mapper.patch({name: row[name]})
            except Rejected:
                row[name] = None
        return row

    # Hashes

    @property
    def _compared(self) -> list[Column]:
        """The columns that have a cell of their own."""
        own = {column.name for column in self.binding.columns_by_id.values()}
        return [column for column in self.binding.table.columns if column.name in own]

    def _ids(self, column: Column) -> list[str]:
        return [i for i, one in self.binding.columns_by_id.items() if one.name == column.name]

    def _digests(self, column: Column, sync_hash: SyncHash) -> dict[str, str]:
        fields, none = read_fields(sync_hash.fields), FieldDigest("")
        return {id_: fields.get(field_digest(id_), none).value for id_ in self._ids(column)}

    def _doubted(self, sync_hash: SyncHash, columns: Sequence[Column]) -> SyncHash:
        """Return a hash under which the next run writes these columns."""
        doubts = {id_: DOUBTED for column in columns for id_ in self._ids(column)}
        if doubts and sync_hash.fields:
            sync_hash = with_values(self.binding, sync_hash, doubts)
        return sync_hash.unknown() if doubts else sync_hash

    def _writing(
        self,
        write: PlannedWrite,
        sync_hash: SyncHash,
        due: Sequence[Column],
        theirs: Sequence[Column] = (),
    ) -> PlannedWrite:
        """Return a write that sends the columns `due`, and leaves this hash.

        Args:
            theirs: The link columns whose ids come from the row, and not from the hash.
        """
        marks = {
            id_: _THEIRS if column in theirs else DOUBTED if column in due else SPARED
            for id_, column in self.binding.columns_by_id.items()
            if column in due or not (column.link and write.restores)
        }
        before = with_values(self.binding, sync_hash, marks)
        return write._replace(sync_hash=str(sync_hash), hash_before=str(before))

    def _leave(self, change: _NetChange, column: Column | None, reason: str) -> None:
        key = texts(load_row(change.key_values))
        self.left.append(
            Left(self.binding.table.name, key, column.field if column else None, reason)
        )


class _UndoMaker(ChangeMaker):
    """Makes an undo's changes, whose fields and hashes its plan has already chosen."""

    def resolve(self, write: PlannedWrite) -> tuple[SyncHash, Row]:
        sync_hash, links = super().resolve(write)
        marks = read_fields(SyncHash.read(write.hash_before or "").fields)
        for id_, column in self.binding.columns_by_id.items():
            if marks.get(field_digest(id_), FieldDigest("")).value == _THEIRS:
                del links[column.name]
        return sync_hash, links

    def narrow(self, write: PlannedWrite, payload: Row) -> Patch:
        """Send the fields that the plan has marked, and leave the hash that it has chosen.

        That hash may be of other values than those sent: the run may have overwritten a person's.
        """
        if write.position is None or write.hash_before is None:
            return super().narrow(write, payload)
        binding, sync_hash = self.binding, SyncHash.read(write.sync_hash)
        every = list(cells(binding, payload, SyncHash.read(write.hash_before).fields))
        changed = {cell.id for cell in every if cell.is_changed}
        if write.op == "update":
            payload = {
                i: v for i, v in payload.items() if i in changed or i not in binding.columns_by_id
            }
        if sync_hash.fields:  # a record that has come back may have a new id
            ours = (c for c in every if c.column.link and c.id in changed and c.before != _THEIRS)
            links = {c.id: c.digest.value for c in ours}
            sync_hash = with_values(binding, sync_hash, links)
        doubted = with_values(binding, sync_hash, dict.fromkeys(changed, DOUBTED))
        return Patch(
            payload, str(sync_hash), str(doubted if sync_hash.fields else sync_hash), changed
        )


class _UndoJournal(RecordJournal):
    """Lists a refused write, and keeps it out of quarantine: its row is none of the source's."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.maker = _UndoMaker(self.binding, self.maker.mapper, self.maker.earlier)
        self.refused: list[Left] = []

    def quarantine(self, batch: PendingBatch, refused: Mapping[int, Refusal]) -> None:
        stored = batch.take(list(refused)).writes.values("key_values")
        for key_values, (reason, column) in zip(stored, refused.values(), strict=True):
            key, why = texts(load_row(key_values or "{}")), self._secrets.hide(reason)
            self.refused.append(Left(self.binding.table.name, key, column, f"refused: {why}"))
        self._tally(rejected=len(refused))
