"""Rows and writes on their way through the engine, a page or a batch at a time."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from dlt_sinks._engine.pages import LISTS, Page, Vector, all_but
from dlt_sinks._engine.rules.writes import PlannedWrite
from dlt_sinks._ledger.formats import Refusal, Slot
from dlt_sinks.model import Change, Row

PAYLOAD = "\0payload"
"""The column that holds what `map_row` made of a row when it was identified."""
_MOST_BYTES = 10_000_000
_ALLOCATIONS = 50_000


@dataclass(frozen=True, kw_only=True)
class Identified:
    """A page of rows with their keys and hashes, and which rows delete or are refused.

    A row is named by its index in the page.
    """

    rows: Page
    start: int
    """The position of its first row. Positions below 0 are for rows that are not the load's own."""
    keys: Vector
    is_unrecorded: bool = False
    """Its rows are known by position alone, and need no records: a receipt counts them."""
    dropped: frozenset[int] = frozenset()
    """Rows that play no part: another worker's, or those that `map_row` drops."""
    deletes: frozenset[int] = frozenset()
    filtered: frozenset[int] = frozenset()
    """Those of the `deletes` that `where` has caused."""
    refused: Mapping[int, Refusal] = field(default_factory=dict)
    lacks_key: bool = False
    """A wanted row has no key, so any record could be its own."""
    row_digests: Vector | None = None
    payloads: list[Any] | None = None
    hashes: Vector | None = None
    """The `_sync_hash` that a new record would get, for each of the `good` rows."""

    @property
    def not_written(self) -> frozenset[int]:
        return self.dropped | self.deletes | frozenset(self.refused)

    @property
    def good(self) -> Sequence[int]:
        """The indexes of the rows to write: those that are not dropped, refused or deletes."""
        return all_but(len(self.rows), self.not_written)

    def without(self, indexes: set[int]) -> "Identified":
        """Return the hashed page with these rows dropped too."""
        kept = [at for at, index in enumerate(self.good) if index not in indexes]
        return replace(
            self,
            hashes=self.rows.layout.pick(self.hashes, kept),
            dropped=self.dropped | indexes,
            deletes=self.deletes - indexes,
            refused={i: refusal for i, refusal in self.refused.items() if i not in indexes},
        )


@dataclass(eq=False, slots=True)
class PendingChange:
    """A planned write, as the change that the plugin gets."""

    write: PlannedWrite
    change: Change
    key_values: str
    """`change.key`, as the ledger stores it."""
    in_doubt: bool = False
    """Whether an earlier attempt at this change may have arrived."""
    added: Row | None = None
    """By column, the links and validity that were filled in."""
    found_by: Row = field(default_factory=dict)
    """The values by which `get` finds its record."""

    @property
    def slot(self) -> Slot:
        return self.write.key, self.write.number

    def resume_at(self, remote_id: str) -> None:
        """Turn the change into an update of its record, which exists but is unfinished."""
        self.change = replace(self.change, op="update", remote_id=remote_id)
        self.in_doubt = True


@dataclass(frozen=True)
class PendingBatch:
    """A batch of planned writes, and a parallel page of their source rows.

    A write that has no row, such as most deletes, has nulls in `rows`.
    """

    writes: Page
    """The fields of `PlannedWrite`. A row that leaves no record has no key and no hash."""
    rows: Page
    changes: list[PendingChange] | None = None
    """The writes as `Change` objects, built just before sending. A by-column plugin needs none."""

    def __len__(self) -> int:
        return len(self.writes)

    @classmethod
    def without_rows(cls, writes: Sequence[PlannedWrite]) -> "PendingBatch":
        return cls(LISTS.page(PlannedWrite._fields, writes), Page(LISTS, {}, len(writes)))

    def take(self, indexes: Sequence[int]) -> "PendingBatch":
        changes = None if self.changes is None else LISTS.pick(self.changes, indexes)
        return PendingBatch(self.writes.take(indexes), self.rows.take(indexes), changes)

    def planned(self) -> list[PlannedWrite]:
        return list(map(PlannedWrite._make, self.writes.tuples(PlannedWrite._fields)))

    @staticmethod
    def regroup(parts: Iterable["PendingBatch"], size: int) -> Iterator["PendingBatch"]:
        """Yield batches of `size`. One ends sooner if it is very large, or its types change."""
        waiting: list[PendingBatch] = []
        count = weight = 0
        for part in parts:
            done = 0
            while done < len(part):
                if waiting and part._shape != waiting[0]._shape:
                    count = size
                else:
                    head = part.take(range(done, min(done + size - count, len(part))))
                    waiting.append(head)
                    done, count = done + len(head), count + len(head)
                    weight += head.rows.layout.weight(head.rows)
                if count == size or weight >= _MOST_BYTES:
                    yield _joined(waiting)
                    waiting, count, weight = [], 0, 0
        if waiting:
            yield _joined(waiting)

    @property
    def _shape(self) -> object:
        return list(map(self.rows.layout.shape, (self.writes, self.rows)))


def _joined(parts: list[PendingBatch]) -> PendingBatch:
    if len(parts) == 1:
        return parts[0]
    concat = parts[0].rows.layout.concat
    return PendingBatch(concat([p.writes for p in parts]), concat([p.rows for p in parts]))


@dataclass
class Attempt:
    """One attempt to send a batch, and what the plugin has said of it so far.

    A change is named by its index in the batch.
    """

    batch: PendingBatch
    writer: str = ""
    receipt: str = ""
    """What the plugin is to store with the batch, for this `writer`."""
    settled: set[int] = field(default_factory=set)
    unrecorded: dict[int, Refusal] = field(default_factory=dict)
    """Refusals that the journal has yet to record."""
    vanished: list[int] = field(default_factory=list)
    """Updates whose records no longer exist."""
    stored: dict[int, Row] = field(default_factory=dict)
    """What the service has stored of a change, if the plugin has said."""
    has_arrived: bool = False

    @property
    def changes(self) -> list[PendingChange]:
        return self.batch.changes or []

    @property
    def unsettled(self) -> Sequence[int]:
        return () if self.has_arrived else all_but(len(self.batch), self.settled)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Have the garbage collector wait until a batch is over.

    Otherwise each batch's objects count as old, and set off full collections, which can take a
    fifth of the engine's time.
    """
    usual = gc.get_threshold()
    if is_ours := 0 < usual[0] < _ALLOCATIONS:  # not if it is off, or another load has done this
        gc.set_threshold(_ALLOCATIONS)
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(*usual)
