"""Plan the writes that take a run back, from its entries in the change log.

The plan compares each record, as it is now, with what it held before the run and after it. So an
undo that is repeated, as after a crash, writes only what is left to do.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby
from typing import Any

from dlt_sinks._engine.diff import PlannedWrite
from dlt_sinks._engine.links import Resolver
from dlt_sinks._engine.pages import chunks
from dlt_sinks._engine.patches import SPARED, Patch, cells, value_digest, with_values
from dlt_sinks._engine.record import Journal, RecordJournal
from dlt_sinks._engine.send import ChangeMaker, PendingBatch
from dlt_sinks._engine.service import LOOKUP_SIZE
from dlt_sinks._engine.sync import Outline, TableSync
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
from dlt_sinks._ledger.log import read_values
from dlt_sinks.convert import shown
from dlt_sinks.errors import ConfigError, Rejected
from dlt_sinks.fields import field_digest
from dlt_sinks.model import Column, Record, Row
from dlt_sinks.reports import Left, texts
from dlt_sinks.values import as_json

CANNOT_READ = "this sink cannot read its records back, so it cannot undo. Nothing was written."
_UNKNOWN = object()
"""In place of a value that neither the target nor the log can tell."""
_THEIRS = "!"
"""As a value in a write's `hash_before`: send the links that a person had set, not the row's."""


@dataclass
class _NetChange:
    """All that the run did to one record. Values are by field."""

    key: str
    number: int
    key_values: str
    first_op: str
    stamp_before: SyncHash | None
    last_op: str = ""
    stamp: SyncHash = field(default_factory=SyncHash)
    remote_id: str | None = None
    before: Row = field(default_factory=dict)
    after: Row = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Sequence[Any]) -> "_NetChange":
        first = entries[0]
        was = None if first.stamp_before is None else SyncHash.read(first.stamp_before)
        change = cls(first.key, first.number, first.key_values, first.op, was)
        for entry in entries:
            change.last_op, change.stamp = entry.op, SyncHash.read(entry.stamp)
            change.remote_id = entry.remote_id or change.remote_id
            change.before = (read_values(entry.before) or {}) | change.before
            change.after |= read_values(entry.after) or {}
        return change


class Undo(TableSync):
    """Its plan is the reverse of the runs that `Load.undoes` names."""

    left: list[Left]

    def relink(self) -> None:
        """Also let go of the records that the run adopted, now that they have their values back."""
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
        """The plan has said which record each write is for."""

    def _replan(self) -> None:
        self.stage.clear()
        self._reverse_changes()

    def _plan(self) -> None:
        binding, ledger = self.binding, self.binding.ledger
        places = binding.stream.log.places_of(binding.load.undoes)
        if ledger.id in places and not binding.plugin.has("fetch"):
            raise ConfigError(CANNOT_READ)
        if ledger.id not in places and binding.table.name in places.values():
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
        self.outline = Outline(self.stage.count_writes())

    def _reversed(self, changes: list[_NetChange]) -> Iterator[tuple[PlannedWrite, Row | None]]:
        """Yield the write, and the row, that takes back each of these that needs one."""
        binding, keys = self.binding, [change.key for change in changes]
        records, deleted = binding.ledger.records(keys), binding.ledger.deleted(keys)
        known = [self._known(change, records[change.key]) for change in changes]
        ids = [
            ours.remote_id if ours else change.remote_id if change.stamp.adopted else None
            for change, ours in zip(changes, known, strict=True)
        ]
        shown_now = binding.fetch(filter(None, ids))
        if any(record.row is None for record in shown_now.values()):
            raise ConfigError(CANNOT_READ)
        self.journal.changes.note(shown_now.values())
        self._ever_sent = cache(partial(self._read_ever_sent, keys))
        for change, ours, remote_id in zip(changes, known, ids, strict=True):
            record = shown_now.get(remote_id or "")
            if (undone := self._undone.get((change.key, change.number))) is not None:
                change.after = {n: value for n, value in change.after.items() if n not in undone}
                if change.first_op == change.last_op == "update" and ours and record:
                    yield from self._put_back(change, ours, record)
            elif change.stamp.by not in ("", binding.by):
                self._leave(change, None, "the table's key has changed since")
            elif change.first_op in ("create", "restore"):
                if change.last_op != "delete" and ours and record:
                    yield from self._remove(change, ours, record)
            elif change.last_op == "delete":
                if not ours and change.stamp_before is not None:
                    yield from self._bring_back(
                        change, record, deleted.get((change.key, change.number))
                    )
            elif ours and record:
                yield from self._put_back(change, ours, record)
            elif change.stamp_before is not None:
                self._leave(change, None, "it has been deleted since")

    def _known(self, change: _NetChange, records: Sequence[LedgerRecord]) -> LedgerRecord | None:
        ours = next((one for one in records if one.number == change.number), None)
        if not ours and self.binding.table.update_only:  # the run may have died as it adopted
            return LedgerRecord(change.number, change.stamp, change.remote_id, change.key_values)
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
        if edited := [c for c in written if self._is_edited(c, now, sent, change.stamp)]:
            self._leave(change, None, f"{edited[0].field!r} has been edited since")
        elif not (is_new or self.mapper.is_unedited(now, change.stamp)):
            self._leave(change, None, "someone has edited it")
        elif self._has_additions(record):
            self._leave(change, None, f"someone has added to it{' since' * is_new}")
        else:
            yield PlannedWrite.on("delete", change.key, ours), None

    def _has_additions(self, record: Record) -> bool:
        """`record.untouched` cannot tell: it may miss an edit of a page's body."""
        binding = self.binding
        if record.has_additions is None and binding.plugin.has("has_additions"):
            return binding.service.has_additions(binding.target, record)
        return bool(record.has_additions)

    # What it changed

    def _put_back(
        self, change: _NetChange, ours: LedgerRecord, record: Record
    ) -> Iterator[tuple[PlannedWrite, Row]]:
        binding, now = self.binding, self.binding.row_of(record.row)
        was = change.stamp_before or SyncHash(by=ours.sync_hash.by, fields=".", adopted=True)
        after = now | self._by_column(change.after)
        before = now | self._by_column(change.before)
        due, unknown = [], []
        for name in sorted(change.after.keys() - {c.field for c in binding.table.columns}):
            reason = "the options no longer send it. Undo again with those that the run had"
            self._leave(change, Column(name, name, None), reason)
        for column in (c for c in self._compared if c.field in change.after):
            is_overtaken = self._digests(column, ours.sync_hash) not in (
                self._digests(column, change.stamp),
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
            if is_overtaken or self._is_edited(column, now, after, change.stamp):
                self._leave(
                    change, column, f"it has been edited since, to {shown(now[column.name])}"
                )
            elif not is_known:
                self._leave(change, column, "its earlier value is not known. The next run sets it")
                unknown.append(column)
            else:
                due.append(column)
        if change.stamp_before is None and not binding.table.update_only:
            self._adopted.append((change.key, change.number))
        if ours.sync_hash == change.stamp:
            stamp = was
        elif due:
            stamp = self._mixed(ours.sync_hash, was, due)
        else:
            return
        names = [column.name for column in (*due, *binding.cell_sharers)]
        row = now | {name: before[name] for name in names} | load_row(change.key_values)
        write = PlannedWrite.on("update", change.key, ours)
        theirs = [c for c in due if c.name in binding.linked and self._has_other_links(c, row, was)]
        yield self._writing(write, self._doubted(stamp, unknown), due, theirs), self._writable(row)

    def _has_other_links(self, column: Column, row: Row, stamp: SyncHash) -> bool:
        """Whether a row links to a record that the sync had not linked it to."""
        resolver, ours = (
            Resolver(self.binding, self.mapper),
            read_links(stamp.links).get(column.name, {}),
        )
        return any(
            resolver.digest(column.name, id_) not in ours.values() for id_ in row[column.name] or ()
        )

    def _mixed(self, stamp: SyncHash, was: SyncHash, columns: Sequence[Column]) -> SyncHash:
        """Return a later run's hash, with the parts for these columns as they once were."""
        links, old = dict(read_links(stamp.links)), read_links(was.links)
        links |= {c.name: old.get(c.name, {}) for c in columns if c.link}
        stamp = stamp.unknown()._replace(links=spell_links(links))
        if not stamp.fields:
            return stamp
        digests = {
            i: d if was.fields else DOUBTED
            for c in columns
            for i, d in self._digests(c, was).items()
        }
        return with_values(self.binding, stamp, digests)

    # What it deleted

    def _bring_back(
        self, change: _NetChange, released: Record | None, gone: DeletedRecord | None
    ) -> Iterator[tuple[PlannedWrite, Row]]:
        binding, was = self.binding, change.stamp_before or SyncHash()
        write = PlannedWrite("create", change.key, change.number, "", None, None, change.key_values)
        if (
            gone
            and gone.sync_hash.content not in ("", change.stamp.content)
            and change.stamp.content
        ):
            self._leave(change, None, "it has been changed and deleted again since")
            return
        if change.stamp.adopted:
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
        if change.stamp_before is not None and was.fields and not sent:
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

    def _is_edited(self, column: Column, now: Row, sent: Row, stamp: SyncHash) -> bool:
        if column.link:  # a link goes by itself when its record does
            ids, sent_ids = set(now[column.name] or ()), set(sent[column.name] or ())
            live = Resolver(self.binding, self.mapper).resolve(stamp)[1].get(column.name) or ()
            return not sent_ids.intersection(live) <= ids <= sent_ids
        return not self._is_same(column, now, sent)

    def _shows(self, column: Column, *rows: Row) -> bool:
        """Whether any of these values reads back. If none does, only digests tell them apart."""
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

    def _digests(self, column: Column, stamp: SyncHash) -> dict[str, str]:
        fields, none = read_fields(stamp.fields), FieldDigest("")
        return {id_: fields.get(field_digest(id_), none).value for id_ in self._ids(column)}

    def _doubted(self, stamp: SyncHash, columns: Sequence[Column]) -> SyncHash:
        """Return a hash under which the next run writes these columns."""
        doubts = {id_: DOUBTED for column in columns for id_ in self._ids(column)}
        if doubts and stamp.fields:
            stamp = with_values(self.binding, stamp, doubts)
        return stamp.unknown() if doubts else stamp

    def _writing(
        self,
        write: PlannedWrite,
        stamp: SyncHash,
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
        before = with_values(self.binding, stamp, marks)
        return write._replace(sync_hash=str(stamp), hash_before=str(before))

    def _leave(self, change: _NetChange, column: Column | None, reason: str) -> None:
        key = texts(load_row(change.key_values))
        self.left.append(
            Left(self.binding.table.name, key, column.field if column else None, reason)
        )


class _UndoMaker(ChangeMaker):
    def resolve(self, write: PlannedWrite) -> tuple[SyncHash, Row]:
        stamp, links = super().resolve(write)
        marks = read_fields(SyncHash.read(write.hash_before or "").fields)
        for id_, column in self.binding.columns_by_id.items():
            if marks.get(field_digest(id_), FieldDigest("")).value == _THEIRS:
                del links[column.name]
        return stamp, links

    def narrow(self, write: PlannedWrite, payload: Row) -> Patch:
        """Send the fields that the plan has marked, and leave the hash that it has chosen.

        That hash may be of other values than those sent: the run may have overwritten a person's.
        """
        if write.position is None or write.hash_before is None:
            return super().narrow(write, payload)
        binding, stamp = self.binding, SyncHash.read(write.sync_hash)
        every = list(cells(binding, payload, SyncHash.read(write.hash_before).fields))
        changed = {cell.id for cell in every if cell.is_changed}
        if write.op == "update":
            payload = {
                i: v for i, v in payload.items() if i in changed or i not in binding.columns_by_id
            }
        if stamp.fields:  # a record that has come back may have a new id
            ours = (c for c in every if c.column.link and c.id in changed and c.before != _THEIRS)
            links = {c.id: c.digest.value for c in ours}
            stamp = with_values(binding, stamp, links)
        doubted = with_values(binding, stamp, dict.fromkeys(changed, DOUBTED))
        return Patch(payload, str(stamp), str(doubted if stamp.fields else stamp), changed)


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
