"""Take deletes back: keep what a record needs to return, and return it with its row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dlt_sinks._engine.binding import TableBinding
from dlt_sinks._engine.diff import PlannedWrite
from dlt_sinks._engine.identify import Mapper
from dlt_sinks._engine.pages import LISTS, Page
from dlt_sinks._engine.patches import SPARED, with_values
from dlt_sinks._engine.send import PendingBatch
from dlt_sinks._engine.service import LOOKUP_SIZE
from dlt_sinks._engine.stage import Stage
from dlt_sinks._ledger.formats import DOUBTED, KEYED, DeletedRecord, SyncHash, spell_columns
from dlt_sinks.model import Record


@dataclass(frozen=True)
class Restorer:
    binding: TableBinding
    stage: Stage
    mapper: Mapper

    def keeping(self, deletes: Iterable[PendingBatch]) -> Iterator[PendingBatch]:
        """Yield the deletes, each once the ledger has what would bring its record back."""
        binding = self.binding
        if not binding.can_restore:
            yield from deletes
            return
        for batch in PendingBatch.regroup(deletes, LOOKUP_SIZE):
            writes = self._sparing_copies(batch.planned())
            gone = {
                (write.key, write.number): DeletedRecord(
                    SyncHash.read(write.sync_hash), write.remote_id
                )
                for write in writes
                if write.remote_id and not write.duplicate
            }
            ids = [one.remote_id for one in gone.values() if not one.sync_hash.adopted]
            if ids and binding.plugin.has("backup"):
                backups = binding.service.backup(binding.target, ids)
                gone = {
                    slot: one._replace(backup=backups.get(one.remote_id))
                    for slot, one in gone.items()
                    if one.remote_id in backups or one.sync_hash.adopted
                }
            binding.keep_deleted(gone)
            hashes = batch.writes.layout.vector([write.sync_hash for write in writes])
            yield PendingBatch(batch.writes.plus({"sync_hash": hashes}), batch.rows)

    def restore(self) -> None:
        """Have each create whose row once had a record of ours bring that back."""
        if self.binding.can_restore and self.binding.ledger.has_deleted():
            self.stage.rewrite(self._restoring, LOOKUP_SIZE)

    def _sparing_copies(self, writes: list[PlannedWrite]) -> list[PlannedWrite]:
        """Turn into a release the delete of a copy that someone has made their own.

        This ledger may never have written a record, and so not know it from a copy of it.
        """
        binding = self.binding
        shows_key = set(binding.table.key) <= {column.name for column in binding.table.columns}
        unknown = [
            write.remote_id
            for write in writes
            if write.remote_id and write.key_values == "{}" and write.key.startswith(KEYED)
        ]
        if not (unknown and binding.table.key and shows_key):
            return writes
        records = binding.fetch(unknown)
        return [
            write._replace(sync_hash=str(SyncHash.read(write.sync_hash)._replace(adopted=True)))
            if self._is_rewritten(write, records.get(write.remote_id or ""))
            else write
            for write in writes
        ]

    def _is_rewritten(self, write: PlannedWrite, record: Record | None) -> bool:
        """Whether a record has been edited, and its fields no longer have its marker's key."""
        if record is None or record.row is None or record.untouched:
            return False
        row = self.binding.row_of(record.row)
        if self.mapper.is_unedited(row, SyncHash.read(write.sync_hash)):
            return False
        return self.mapper.keys_by(LISTS.adopt([row]), self.binding.table.key) != [write.key]

    def _restoring(self, batch: PendingBatch) -> Iterator[PlannedWrite]:
        binding, writes = self.binding, batch.planned()
        self._follow_keys(writes, batch.rows)
        deleted = binding.ledger.deleted([write.key for write in writes if write.op == "create"])
        for write in writes:
            gone = deleted.get((write.key, write.number)) if write.op == "create" else None
            if gone and not gone.sync_hash.adopted and gone.sync_hash.by == binding.by:
                before = self._before(gone.sync_hash, SyncHash.read(write.sync_hash))
                write = write._replace(restores=True, hash_before=str(before))
                if binding.plugin.description.has_trash:
                    write = write._replace(op="update", remote_id=gone.remote_id)
            yield write

    def _follow_keys(self, writes: Sequence[PlannedWrite], rows: Page) -> None:
        """File under these rows' keys the records that were deleted under a former key."""
        binding, ledger = self.binding, self.binding.ledger
        for columns in binding.former_keys():
            pairs = zip(self.mapper.keys_by(rows, columns), writes, strict=True)
            now = {old: (w.key, w.number) for old, w in pairs if old and w.op == "create"}
            found = ledger.deleted([*now]).items()
            moved = {slot: one for slot, one in found if one.sync_hash.by == spell_columns(columns)}
            with ledger.transaction():
                ledger.forget_deleted(moved)
                ledger.put_deleted(
                    {
                        now[key]: one._replace(sync_hash=one.sync_hash._replace(by=binding.by))
                        for (key, _), one in moved.items()
                    }
                )

    def _before(self, deleted: SyncHash, new: SyncHash) -> SyncHash:
        """Return the hash that says which fields keep what they held: a deleted one is unread."""
        binding, values = self.binding, {}
        for id_, column in binding.columns_by_id.items():
            if column.create_only or binding.policies.get(column.name) == "if_empty":
                values[id_] = SPARED
            elif column.name in binding.enforced:
                values[id_] = DOUBTED
            elif not deleted.fields:  # format 1 tells only whether the whole row is the same
                is_same = deleted.content == new.content and not column.link
                values[id_] = SPARED if is_same else DOUBTED
        return with_values(binding, deleted, values)
