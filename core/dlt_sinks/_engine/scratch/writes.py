"""The writes that are planned for one table, and the rows that are refused instead."""

import heapq
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

from dlt_sinks._engine.batches import PendingBatch
from dlt_sinks._engine.pages import Page
from dlt_sinks._engine.rules.writes import FORGET, NOTE, PlannedWrite
from dlt_sinks._engine.scratch.store import Store, beside
from dlt_sinks._ledger.formats import Refusal, Slot
from dlt_sinks.model import Op

RefusedRow = tuple[str, int | None, Refusal]
"""A row's key and position, and why it is refused."""

_UPSERTS = "op IN ('create', 'update')"


class Writes:
    """The planned writes. An "upsert" is a create or an update. All come back in source order."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unrecorded: list[tuple[int, Sequence[int]]] = []
        self._rows_sent = 0

    # Planning

    def add(self, writes: Iterable[Sequence[Any]]) -> None:
        self._store.put_tuples("writes", PlannedWrite._fields, writes)

    def add_unrecorded(self, start: int, indexes: Sequence[int]) -> None:
        """Plan creates for keyless rows that a receipt counts, and the ledger does not record.

        `indexes` are within the page whose first row has the position `start`.
        """
        self._unrecorded.append((start, indexes if type(indexes) is range else array("i", indexes)))

    def skip_unrecorded(self, rows_sent: int) -> None:
        """Leave out the unrecorded rows before this position, which an earlier attempt has sent."""
        self._rows_sent = rows_sent

    def refuse(self, refused: Iterable[RefusedRow]) -> None:
        rows = ((key, position, *refusal) for key, position, refusal in refused)
        self._store.put_tuples("refusals", ["key", "position", "reason", "column_name"], rows)

    def revise(self, change: Callable[[PendingBatch], Iterable[PlannedWrite]], size: int) -> None:
        """Replace the upserts with what `change` makes of them, `size` at a time."""
        store = self._store
        for batch in PendingBatch.regroup(self._batches(_UPSERTS), size):
            store.put_tuples("rewritten", PlannedWrite._fields, change(batch))
        store.run(f"DELETE FROM writes WHERE {_UPSERTS}")
        store.run("INSERT INTO writes SELECT * FROM rewritten")
        store.empty("rewritten")

    def drop_deletes(self) -> None:
        self._store.run(f"DELETE FROM writes WHERE op IN ('delete', '{FORGET}')")

    def set_waves(self, by_key: Mapping[str, int], others: int) -> None:
        self._store.put_tuples("waves", ["key", "wave"], by_key.items())
        wave = "SELECT wave FROM waves WHERE waves.key = writes.key"
        self._store.run(f"UPDATE writes SET wave = coalesce(({wave}), {others})")
        self._store.run("CREATE INDEX by_wave ON writes (wave)")

    def count(self) -> Counter[Op]:
        query = f"SELECT op, count(*) FROM writes WHERE {_UPSERTS} OR op = 'delete' GROUP BY op"
        counts: Counter[Op] = Counter(dict(self._store.run(query)))
        counts["create"] += sum(len(indexes) for _, indexes in self._unsent())
        return +counts

    # Reading writes with their rows

    def upserts(self, wave: int | None = None) -> Iterator[PendingBatch]:
        """Yield the creates and updates, of one wave or of all."""
        staged = self._batches(_UPSERTS if wave is None else f"wave = {wave} AND {_UPSERTS}")
        return heapq.merge(staged, self._unrecorded_creates(), key=_first_position)

    def of(self, op: Op) -> Iterator[PendingBatch]:
        yield from self._batches(f"op = '{op}'")
        if op == "create":
            yield from self._unrecorded_creates()

    def having_rows(self) -> Iterator[PendingBatch]:
        return self._batches("position IS NOT NULL")

    def refusals(self) -> Iterator[tuple[PendingBatch, dict[int, Refusal]]]:
        """Yield the refused rows, with each one's refusal by its index in the batch."""
        for batch in self._store.with_rows("SELECT * FROM refusals ORDER BY position NULLS FIRST"):
            reasons = batch.writes.tuples(["reason", "column_name"])
            yield batch, dict(enumerate(map(Refusal._make, reasons)))

    # Reading writes alone

    def keys(self, most: int) -> frozenset[str]:
        """Return up to `most` of the keys that have a write."""
        found = self._store.run(f"SELECT DISTINCT key FROM writes LIMIT {most}")
        return frozenset(key for (key,) in found)

    def planned_upserts(self) -> Iterator[PlannedWrite]:
        return self._planned(_UPSERTS)

    def planned_deletes(self) -> Iterator[PlannedWrite]:
        return self._planned("op = 'delete'")

    def with_ids(self) -> Iterator[PlannedWrite]:
        """Yield the writes to records whose ids are known."""
        return self._planned(f"remote_id IS NOT NULL AND op <> '{NOTE}'")

    def upserts_without_ids(self) -> Iterator[PlannedWrite]:
        return self._planned(f"remote_id IS NULL AND {_UPSERTS}")

    def removals_without_ids(self) -> Iterator[list[Slot]]:
        return self._slots(f"remote_id IS NULL AND op IN ('delete', '{FORGET}')")

    def notes(self) -> Iterator[PlannedWrite]:
        return self._planned(f"op = '{NOTE}'")

    def forgotten(self) -> Iterator[list[Slot]]:
        """Yield the records that leave the ledger with nothing sent."""
        return self._slots(f"op = '{FORGET}'")

    def _planned(self, which: str) -> Iterator[PlannedWrite]:
        for page in self._store.query(self._select(which)):
            yield from map(PlannedWrite._make, page.tuples(PlannedWrite._fields))

    def _slots(self, which: str) -> Iterator[list[Slot]]:
        """Yield the keys and numbers of some writes, a page at a time and in the ledger's order."""
        pages = self._store.query(f"SELECT key, number FROM writes WHERE {which} ORDER BY key")
        return (list(page.tuples(page.columns)) for page in pages)

    def _batches(self, which: str) -> Iterator[PendingBatch]:
        return self._store.with_rows(self._select(which))

    def _select(self, which: str) -> str:
        """Return the query for some writes, in source order.

        To keep the sort fast, the query leaves out the columns that are all null, and sorts by key
        only if some writes share a position or have none.
        """
        counts = ", ".join(f"count({name})" for name in PlannedWrite._fields)
        summary = f"SELECT count(*) > count(DISTINCT position), {counts} FROM writes WHERE {which}"
        [(has_ties, *filled)] = self._store.run(summary) or [(False,)]
        names = ", ".join(compress(PlannedWrite._fields, filled)) or "op"
        order = "position NULLS FIRST, key, number" if has_ties else "position"
        return f"SELECT {names} FROM writes WHERE {which} ORDER BY {order}"

    def _unsent(self) -> Iterator[tuple[int, Sequence[int]]]:
        for start, indexes in self._unrecorded:
            if unsent := indexes[bisect_left(indexes, self._rows_sent - start) :]:
                yield start, unsent

    def _unrecorded_creates(self) -> Iterator[PendingBatch]:
        layout = self._store.layout
        for start, indexes in self._unsent():
            size = len(indexes)
            writes = {
                "op": layout.repeat("create", size),
                "number": layout.repeat(0, size),
                "position": layout.numbers(indexes, start),
            }
            yield beside(Page(layout, writes, size), self._store.page_at(start)[1].take(indexes))


def _first_position(batch: PendingBatch) -> float:
    position: int | None = batch.writes.value("position", 0)
    return float("-inf") if position is None else position
