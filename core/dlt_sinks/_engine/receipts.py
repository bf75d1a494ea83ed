"""Record whole batches, for a sink that knows records by key alone, and recover by receipts."""

from typing import Any

from dlt_sinks._engine.pages import Page, all_but
from dlt_sinks._engine.rebuild import Rebuild, unknown_messages
from dlt_sinks._engine.record import Journal, writer_name
from dlt_sinks._engine.send import OpenBatch, PendingBatch
from dlt_sinks._ledger import BatchIntent, ReceiptLog, new_receipt
from dlt_sinks._ledger.formats import dump_row
from dlt_sinks.errors import Fatal


class BatchJournal(Journal):
    """Keeps one intent for a whole batch, for a sink that knows its records by key alone.

    Arrived batches are moved into the records at the end, in key order, which a B-tree takes
    fastest. Rows with no key leave no record: the receipt says how far their load has got.
    """

    _last: str | None = None
    """The service's last receipt when the run began."""

    @property
    def can_tell(self) -> bool:
        return self._last is not None

    def has_sent_elsewhere(self) -> bool:
        binding = self.binding
        return binding.exists and bool(
            binding.service.last_receipt(binding.target, self.writer, fence=False)
        )

    def recover(self) -> None:
        binding, ledger = self.binding, self.binding.ledger
        if not binding.exists:
            return
        if binding.rules.partition.total > 1:
            with binding.stream.placing(binding.table.name):
                ledger.unpack_segments()
        for partition in binding.stream.other_splits():
            # What they left open is about our keys too.
            with binding.stream.placing(binding.table.name):
                other = ledger.receipts(partition)
                if other.open_intents():
                    self._settle(other)
                self._record_arrivals(other)
        self._last = self._settle(self._log)
        self._record_arrivals(self._log)
        if self._resyncs:
            self._resync()
        elif self._needs_ledger and not (self._last or binding.load.is_baseline):
            self._check_without_receipt()
        self._stage.rows_sent = self._log.rows_sent(binding.load.id)

    def begin(self, has_writes: bool) -> None:
        binding, log = self.binding, self._log
        if binding.is_new and binding.exists:
            self._last = self._ask(log)
            log.set(receipt=self._last or "")
        if self._last == "" or (self._last and not has_writes):
            # Receipts expire, so store the last again: then the lack of one means something.
            log.set(receipt=log.receipt or new_receipt(binding.load.id, 0))
            nothing = Page(binding.layout, {}, 0)
            attempt = self._attempt(PendingBatch(nothing, nothing))
            attempt.receipt_text = log.receipt
            binding.service.pacer.repeat(lambda: binding.service.send(attempt, binding.target))

    def finish(self) -> None:
        self._record_arrivals(self._log)
        for slots in self._stage.slots("op = 'forget'"):
            self.binding.ledger.forget(slots)

    def with_changes(self, batch: PendingBatch) -> PendingBatch:
        by_column = self.binding.plugin.description.by_column
        return batch if by_column else super().with_changes(batch)

    def open(self, batch: PendingBatch) -> OpenBatch:
        attempt, load_id, writes = self._attempt(batch), self.binding.load.id, batch.writes
        is_unrecorded = writes.layout.count(writes["key"], None)
        sent = writes.value("position", len(batch) - 1) + 1 if is_unrecorded else None
        attempt.receipt_text = new_receipt(load_id, sent or self._log.rows_sent(load_id))
        self._log.open(self._intent(attempt), self._entries(attempt))
        return attempt

    def seal(self, attempt: OpenBatch) -> None:
        if attempt.unrecorded:
            super().seal(attempt)
            self._log.open(self._intent(attempt), self._entries(attempt))

    def arrived(self, attempt: OpenBatch) -> None:
        self.seal(attempt)
        self._log.arrive(attempt.receipt_text)
        writes = attempt.pending.writes.take(attempt.unsettled)
        self._count(writes, (key for page in [writes] for key in page.values("key") if key))
        attempt.has_arrived = True

    def not_written(self, attempt: OpenBatch) -> None:
        self.seal(attempt)
        self._log.withdraw(attempt.receipt_text)

    def find_out(self, attempt: OpenBatch) -> None:
        self.seal(attempt)
        if (last := self._ask(self._log)) == attempt.receipt_text:
            self.arrived(attempt)
        elif last is None:
            self._doubt(self._log, self._intent(attempt))
        elif last == self._log.receipt:
            self.not_written(attempt)
        else:
            raise _disagreement(last)

    @property
    def _log(self) -> ReceiptLog:
        return self.binding.ledger.receipts(self.binding.rules.partition)

    @property
    def _resyncs(self) -> bool:
        """Once for each load, so that a resync too can be resumed."""
        return self.binding.options.resync and self._log.resynced_load != self.binding.load.id

    @property
    def _needs_ledger(self) -> bool:
        has_keys = self.binding.table.key or self._stage.entries
        return bool(has_keys) or not self.maker.mapper.is_by_position

    @property
    def _rebuild(self) -> Rebuild:
        return Rebuild(self.binding, self._stage, self.maker.mapper, self.writer)

    def _resync(self) -> None:
        """Take the ledger from the target. If that cannot be read, have every row sent again."""
        ledger, log = self.binding.ledger, self._log
        if not (self._needs_ledger and self._rebuild.run(is_asked_for=True)):
            for keys, numbers, _ in ledger.hashes():
                ledger.doubt(zip(keys, numbers, strict=True))
        # Last, so that a ledger that is half rebuilt still counts as stale.
        log.set(receipt=self._last or log.receipt, resynced_load=self.binding.load.id)

    def _check_without_receipt(self) -> None:
        """With no receipt to vouch for the ledger, only the target's messages can."""
        log = self._log
        is_new = log.is_unused and self.binding.ledger.is_empty()  # a baseline sends nothing
        if self._last == "" and log.receipt:  # it has expired
            self._rebuild.run(is_asked_for=False)
        # The ledger is asked again, because another worker may have sent what was found.
        elif is_new and self._rebuild.finds_messages() and log.is_unused:
            raise unknown_messages(self.binding)

    def _ask(self, log: ReceiptLog) -> str | None:
        """Return the service's last receipt: empty if it has none, and `None` if it never has."""
        binding = self.binding
        return binding.service.last_receipt(binding.target, writer_name(binding, log.name))

    def _intent(self, attempt: OpenBatch) -> BatchIntent:
        batch = attempt.pending.take(attempt.unsettled)
        layout, keys = batch.writes.layout, batch.writes["key"]
        if (unrecorded := layout.count(keys, None)) == len(batch):
            return BatchIntent(attempt.receipt_text, None)
        records = batch.writes.select({"key": "key", "number": "number", "stamp": "sync_hash"})
        if batch.changes:  # a plugin that gets changes needs the key's values in a delete
            records = records.plus({"key_values": [one.key_values for one in batch.changes]})
        if unrecorded:
            records = records.take(all_but(len(batch), set(layout.nulls(keys))))
        return BatchIntent(attempt.receipt_text, layout.pack(records))

    def _entries(self, attempt: OpenBatch) -> list[dict[str, Any]]:
        """Return the change log's rows for the changes that have not been refused."""
        if not self.changes.is_on:
            return []
        batch = attempt.pending.take(attempt.unsettled)
        writes = batch.writes.plus({"key": self.maker.record_keys(batch)})
        details = writes.tuples(["key", "number", "position", "key_values"])
        keys = batch.rows.select(self.binding.table.key).rows()
        return [
            {
                **entry._asdict(),
                "key": key,
                "number": number,
                "key_values": dump_row(self.name_of(key, stored) if position is None else values),
            }
            for (key, number, position, stored), values, entry in zip(
                details, keys, self.changes.entries(batch), strict=True
            )
            if entry
        ]

    def _settle(self, log: ReceiptLog) -> str | None:
        """Close the batches that are open, and return the service's last receipt."""
        last, intents = self._ask(log), log.open_intents()
        if last and last in (intent.receipt for intent in intents):
            log.arrive(last)
        if last is None or last == log.receipt != "" or not (last or intents):
            for intent in log.open_intents():
                if last:
                    log.withdraw(intent.receipt)
                else:
                    self._doubt(log, intent)
            return last
        if (intents or self._needs_ledger) and not self._resyncs:
            raise _disagreement(last)
        for intent in intents:
            self._doubt(log, intent)
        if not self._resyncs:
            log.set(receipt=last)
        return last

    def _doubt(self, log: ReceiptLog, intent: BatchIntent) -> None:
        """Close a batch such that its keys are sent again, whichever way it went."""
        ledger = self.binding.ledger
        with ledger.transaction():
            if intent.records:
                ledger.doubt(self.binding.layout.unpack(intent.records).tuples(["key", "number"]))
            log.withdraw(intent.receipt)

    def _record_arrivals(self, log: ReceiptLog) -> None:
        stage, layout, ledger = self._stage, self.binding.layout, self.binding.ledger
        for packed in log.arrived():
            stage.put("arrived", layout.unpack(packed))
        bare = "number = 0 AND stamp IS NOT NULL AND key_values IS NULL"
        pages = stage.query(f"SELECT key, stamp FROM arrived WHERE {bare} ORDER BY key")
        hashes = ((page.values("key"), page.values("stamp")) for page in pages)
        ledger.put_hashes(layout.ahead(hashes), stage.count("arrived", bare))
        for page in stage.query(f"SELECT * FROM arrived WHERE NOT ({bare}) ORDER BY key"):
            rows = list(page.tuples(page.columns))
            ledger.put(
                (k, n, text, None, kv or "{}") for k, n, text, kv in rows if text is not None
            )
            ledger.forget((key, number) for key, number, text, _ in rows if text is None)
        stage.empty("arrived")
        log.forget_arrived()


def _disagreement(last: str) -> Fatal:
    if last:
        cause = "the service has had changes that this ledger lacks, so it is lost or stale"
    else:
        cause = "a run broke off, and the service no longer shows whether its last batch arrived"
    return Fatal(
        f"{cause}. Nothing more was written. Bring back the right `ledger`, or run once with "
        "resync=True, which makes the target match the source."
    )
