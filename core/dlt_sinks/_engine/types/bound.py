"""A table that is bound to its target, and the interfaces of the four strategies that it carries.

| Strategy | Decides | Its variants are in |
|---|---|---|
| `Tracking` | how the engine knows which writes have arrived | `strategies/tracking/` |
| `Disposition` | how rows relate to records | `strategies/disposition.py` |
| `Fields` | which fields an update sends | `strategies/fields.py` |
| `Removal` | what is kept of a deleted record | `strategies/removal.py` |

Each strategy's class here has the default behaviour, and a variant overrides what differs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from typing import Any, ClassVar, NamedTuple

from dlt_sinks._definition.edits import Edit
from dlt_sinks._definition.listing import ListedTable
from dlt_sinks._definition.model import Definition
from dlt_sinks._engine.batches import PendingBatch
from dlt_sinks._engine.lookup import Lookup
from dlt_sinks._engine.mapping.keys import Keys, whole_digests
from dlt_sinks._engine.mapping.payloads import Mapper, PayloadFormat
from dlt_sinks._engine.mapping.reader import Reader
from dlt_sinks._engine.model import Load, TableLoad
from dlt_sinks._engine.pages import Layout, Page, Vector
from dlt_sinks._engine.rules.diff import Rules
from dlt_sinks._engine.rules.writes import NO_EXCEPTIONS, FieldChoice, PlannedWrite
from dlt_sinks._engine.scratch.stage import Stage
from dlt_sinks._engine.scratch.workspace import Workspace
from dlt_sinks._engine.scratch.writes import Writes
from dlt_sinks._engine.service import LOOKUP_SIZE, Service
from dlt_sinks._engine.types.facts import Effects, Facts, Staged
from dlt_sinks._engine.types.journal import Journal, Refuse
from dlt_sinks._engine.types.turns import Tally
from dlt_sinks._ledger.formats import (
    KEYED,
    DeletedRecord,
    LedgerRecord,
    Owner,
    Slot,
    SyncHash,
    foreign_key,
    load_row,
    spell_columns,
)
from dlt_sinks._ledger.records import TableLedger
from dlt_sinks._ledger.stream import Stream
from dlt_sinks._privacy.unsent import Needs
from dlt_sinks.model import Guarantee, Record, Row, Table
from dlt_sinks.options import Options, Settings


class Linked(NamedTuple):
    """The table that a link column leads to."""

    table: Table
    ledger: TableLedger
    exists: bool
    leaving: set[str]
    """While links are cleared before a delete: the keys whose records count as gone already."""


@dataclass(frozen=True, kw_only=True)
class Bound:
    """One table of a load, with its options, its target, its ledger and its strategies.

    A step that changes any of these, as `provision` does, returns a new `Bound`.
    """

    load: Load
    source: TableLoad
    settings: Settings
    declared: Table
    """The table as the options give it."""
    table: Table
    """The table as the plugin sees it: without the link columns whose targets do not exist yet."""
    rules: Rules
    linked: Mapping[str, Linked] = field(default_factory=dict)
    """The table that each link column leads to, by the column's name."""
    listed: ListedTable
    """What `syncs.yml` says of the table."""
    edit: Edit
    """How this load's definition differs from the one that the ledger has for the table."""
    constants: str
    """A digest of the sink's `constants`, for each `SyncHash`. Empty if it never had any."""
    partners: frozenset[str]
    """The other streams to or from which a record may move with its row, as after a split."""

    service: Service
    target: Any
    last_address: str | None
    """The target's address in the last run, as the ledger has it."""
    last_fields: Mapping[str, str]
    """Maps a digest of each field's name to a digest of the id that the field last had."""
    is_new: bool
    """The target did not exist when the run began."""
    is_provisioned: bool = False
    made_fields: frozenset[str] = frozenset()
    """The fields that this run has created."""

    stream: Stream
    ledger: TableLedger
    owner: Owner
    """The table and the stream that are named in the markers of this table's records."""
    rejected: frozenset[str]
    """The keys that were in quarantine when the run began."""

    tracking: "Tracking"
    disposition: "Disposition"
    fields: "Fields"
    removal: "Removal"
    format: PayloadFormat

    reader: Reader
    workspace: Workspace
    tally: Tally

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def options(self) -> Options:
        return self.settings.shared

    @property
    def layout(self) -> Layout:
        return self.format.layout

    @property
    def address(self) -> str | None:
        """The target's permanent name, such as its id, or `None` if it does not exist yet."""
        return self.service.address(self.target, self.settings)

    @property
    def exists(self) -> bool:
        return self.address is not None

    @property
    def quarantined(self) -> frozenset[str]:
        """The quarantined keys that this load retries or supersedes. A full replace has none."""
        retries = self.source.is_known and not self.source.rules.has_last_word
        return self.rejected if retries else frozenset()

    @cached_property
    def definition(self) -> Definition:
        """The definition as the ledger will have it once this load is delivered."""
        return self.edit.stored()

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.service, self.table, self.rules, self.layout)

    @cached_property
    def mapper(self) -> Mapper:
        return Mapper(
            service=self.service,
            table=self.table,
            target=self.target,
            format=self.format,
            reader=self.reader,
            filled_later=[*self.rules.links, *self.disposition.own_columns],
            lenient=self.fields.lenient,
        )

    @cached_property
    def needs(self) -> Needs:
        """Which of a row's columns the sync needs, and so the ledger may store."""
        return Needs.of(self.service.plugin, self.settings, self.table, self.source.rules)

    def turn(self) -> AbstractContextManager[None]:
        """Return a context in which requests count for this table, and errors name it."""
        return self.tally.turn()

    def fetch(self, remote_ids: Iterable[str]) -> dict[str, Record]:
        """Return those of these records that exist, with their values, by id."""
        return self.tracking.fetch(self, remote_ids)

    # Keys and markers

    @property
    def found_by(self) -> tuple[str, ...]:
        """The columns by which a row finds a record that has no markers."""
        return self.table.match or self.table.key

    @cached_property
    def sends_key(self) -> bool:
        """Whether the table has a key and sends all of its columns, so that a record shows it."""
        return bool(self.table.key) and {*self.table.key} <= {c.name for c in self.table.columns}

    @property
    def lookup_size(self) -> int:
        """How many rows' records are looked for at once."""
        is_free = self.tracking.matches_with_get
        return max(LOOKUP_SIZE, self.options.batch_size) if is_free else LOOKUP_SIZE

    @cached_property
    def by(self) -> str:
        """The names of the key's columns, joined by commas, as in `SyncHash.by`."""
        return spell_columns(self.table.key)

    @property
    def is_rekeyed(self) -> bool:
        """Whether this load's key consists of other columns than the last load's key did."""
        has_keys = bool(self.source.rows) and self.disposition.keys_are_rows
        return has_keys and self.ledger.last_key not in (None, self.table.key)

    def filed_key(self, key: str, sync_hash: SyncHash) -> str:
        """Return the ledger's key for a record that has this key and this hash in its markers."""
        if not (key.startswith(KEYED) and self.source.is_known):
            return key
        unmarked = self.ledger.key_columns if sync_hash.content else None
        by = sync_hash.by or spell_columns(unmarked or ())
        return key if by in ("", self.by) else foreign_key(by, key)

    def slot_of(self, record: Record) -> Slot | None:
        """Return a record's key and number in the ledger, or `None` if it is not this table's."""
        slot = self.owner.slot(record.sync_key)
        return slot and (self.filed_key(slot[0], SyncHash.read(record.sync_hash)), slot[1])

    def owned(self, records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
        """Yield the records that belong to this table and this worker, each with its key."""
        for record in records:
            if (slot := self.slot_of(record)) and self.ledger.owns(slot[0]):
                yield slot[0], record

    # A target's lag

    def quiet_at(self, written_at: float | None) -> float:
        """Return the time by which a lagging target must show a write made at `written_at`.

        `None` means that the last run may have crashed, so the wait counts from this run's start.
        """
        started = self.load.started_at
        if written_at is None:
            return started + self.settings.doubt_seconds
        return min(written_at, started) + (self.options.settle_seconds or 0)

    def wait_until_quiet(self, written_at: float | None) -> None:
        self.service.wait_until(self.quiet_at(written_at))


@dataclass(frozen=True, kw_only=True)
class Tracking(ABC):
    """The strategy that finds out which writes have arrived, such as by markers or receipts.

    A run calls the methods in the order they are defined. A subclass needs `recover` and `journal`.
    If it can read its target, it needs `reconcile` too.
    """

    adopts: bool
    """Whether people's records can be found by a row's key."""
    matches_with_get: bool
    """Whether people's records are found by the hook `get`. Otherwise the hook `match` is used."""
    reads_back: bool
    """Whether a record is read after its write, to learn that 10.5 was stored as "10.50"."""
    judges_additions: bool = False
    """Whether the core, and not the plugin, decides if people have added to a record.

    The core decides by the values in the fields that the sync does not write.
    """
    stores_keys: bool = False
    """Whether the ledger stores each record's key, because reading by id may not find a record."""
    workers: int
    """How many batches may be sent at the same time."""
    guarantee: Guarantee | None
    """The delivery guarantee that the report shows. It is `None` if no records are made."""
    blind_guarantee: Guarantee | None
    """The guarantee that applies instead if the journal cannot tell which writes have arrived."""

    has_ids: ClassVar[bool] = True
    """Whether a write goes to a record by its id. Otherwise the service knows only keys."""
    writes_markers: ClassVar[bool] = False
    """Whether each record gets markers, which hold its key and a hash of what was sent."""
    finds_by_key: ClassVar[bool] = False
    """Whether a row's key identifies one record, even a record that the sync did not create."""
    keeps_rows: ClassVar[bool] = False
    """Whether rows are kept in the ledger, to send again if the target shows other values."""

    looks_up: ClassVar[bool] = False
    """Whether `reconcile` reads records from the target."""
    looks_up_by_key: ClassVar[bool] = True
    """Whether looking up a few keys takes fewer requests than reading all records."""

    # Identifying rows

    @property
    def records_keyless_rows(self) -> bool:
        """Whether a row that is known only by its position needs a record in the ledger."""
        return True

    def hash_parts(self, bound: Bound) -> Mapping[str, str]:
        """Return the parts that every `SyncHash` of this table gets, by name."""
        return {}

    # Looking

    def inherited_stream(self, bound: Bound, rows: Staged) -> str | None:
        """Return the stream's name without its project, if this table's markers still have that.

        That happens when `project` is added to a syncs.yml whose syncs have already run.
        """
        return None

    @abstractmethod
    def recover(self, bound: Bound, rows: Staged) -> Facts:
        """Read from the ledger the open intents: earlier runs' writes whose outcome is unknown.

        A tracking without markers also checks ownership here, and stops the run if the target
        seems to be another sync's. A tracking with markers checks that in `reconcile`.
        """

    def receipt(self, bound: Bound) -> str | None:
        """Return the text that was committed with the table's last batch, as Kafka's sink does."""
        return None

    def resume(self, bound: Bound, receipt: str) -> Facts | None:
        """Return the facts without reading rows, if nothing was sent since `receipt`, or `None`."""
        return None

    def reconcile(self, bound: Bound, rows: Staged, facts: Facts) -> Facts:
        """Correct the ledger to match the target. If `facts.only_keys` is set, check only those."""
        return facts

    def requests_to_look(self, bound: Bound, keys: int) -> int:
        """Estimate the requests that `reconcile` takes for this many keys."""
        return ceil(keys / bound.lookup_size) if self.looks_up else 0

    def look_up(self, bound: Bound, facts: Facts, keys: set[str]) -> Facts:
        """Correct the ledger for these keys too, although the load has no rows for them."""
        return facts

    def look_up_all(self, bound: Bound, facts: Facts) -> Facts:
        """Correct the ledger for every key."""
        return facts

    def lookup(self, bound: Bound) -> Lookup | None:
        """Return a way to read all of the target's markers, if there is one."""
        return None

    def inventory(self, bound: Bound) -> Lookup | None:
        """Return a way to read all of the table's records with their markers, if there is one."""
        return self.lookup(bound)

    def fetch(self, bound: Bound, remote_ids: Iterable[str]) -> dict[str, Record]:
        return bound.service.fetch(bound.target, remote_ids, values=True)

    # Deciding

    def as_seen(self, rules: Rules, key: str, records: list[LedgerRecord]) -> list[LedgerRecord]:
        """Adjust one key's ledger records before the diff compares them with the key's rows."""
        return records

    def as_sent(
        self, bound: Bound, writes: list[PlannedWrite], records: list[LedgerRecord]
    ) -> Iterable[Sequence[Any]]:
        """Turn the diff's writes for one key into the writes that the service needs."""
        return writes

    def matches(
        self, bound: Bound, facts: Facts, batch: PendingBatch, creates: list[PlannedWrite]
    ) -> list[list[Record]] | None:
        """Return the records that each create could adopt, if `reconcile` has looked for them."""
        return None

    # Writing

    def read_values(self, bound: Bound, writes: Sequence[PlannedWrite]) -> Iterable[Record]:
        """Read, with their values, the records that up to a hundred writes are about to change."""
        return ()

    @abstractmethod
    def journal(
        self, bound: Bound, stage: Stage, facts: Facts, refuse: Refuse, has_writes: bool
    ) -> Journal:
        """Return the journal for this run's writes. It is called after the step `provision`."""

    def delivery_ids(self, bound: Bound, batch: PendingBatch) -> Vector | None:
        """Return the writes' delivery ids, or `None` to have `ChangeMaker` derive each one."""
        return None

    def unsent_hash(self, sync_hash: str) -> str:
        """Return the hash under which a baseline records a row that it has not sent."""
        return sync_hash

    def readable_key(self, key: str, key_values: str | None) -> Row:
        """Return the key, as `{column: value}`, to show for a write that has no row."""
        return load_row(key_values or "{}")


class Disposition:
    """How a table's rows relate to its records. The writes themselves come from `rules/diff.py`."""

    keys_are_rows: ClassVar[bool] = True
    """Whether a record has its row's key. Otherwise each version of a row has its own key."""

    @property
    def changes_in_place(self) -> bool:
        """Whether a row that leaves and returns may get its deleted record back."""
        return True

    @property
    def own_columns(self) -> tuple[str, ...]:
        """The columns whose values come from a record's hash, and not from its row."""
        return ()

    def own_values(self, sync_hash: SyncHash) -> Row:
        """Return the values of the `own_columns` for a record with this hash."""
        return {}

    def version_keys(self, bound: Bound, rows: Page) -> Vector | None:
        """Return a key for each row's version under scd2, or `None` to use the rows' keys."""
        return None

    def row_digests(self, rows: Page, keys: Vector, known: Vector | None) -> Vector | None:
        """Return a digest of each row that its key alone does not identify, and null for others.

        `known` has the digests of all the rows, if they were computed anyway.
        """
        return whole_digests(rows) if known is None else known

    def hash_parts(self, row_digests: Vector | None) -> Mapping[str, Vector | str | None]:
        """Return the `SyncHash` parts that this disposition adds to the rows' hashes, by name."""
        return {"row": row_digests}

    def is_decided_by_content(self, rules: Rules) -> bool:
        """Return whether the content hash alone decides: no write if equal, else an update."""
        return not rules.resend

    def key_suffix(self, number: int) -> str:
        """Return the suffix of a record's idempotency key: `-<number>` under scd2, else ""."""
        return ""

    def keep_rows(self, bound: Bound, stage: Stage) -> None:
        """Store rows in the ledger, so that scd2 can resend a whole version to retire it."""

    def with_rows(self, bound: Bound, batch: PendingBatch, refuse: Refuse) -> PendingBatch:
        """Add the rows that `keep_rows` stored to a batch. Refuse a write that has none."""
        return batch


class Narrowed(NamedTuple):
    """The payload that a write sends, and the hash that the record has afterwards."""

    payload: Any
    sync_hash: str
    unfinished: str
    """The hash while the write is under way: the fields that it changes are in doubt."""
    changed: frozenset[str] = frozenset()
    """The ids of the fields that the write changes."""


class Fields:
    """Which fields an update sends. Unless a variant narrows it, that is the whole row."""

    is_partial: ClassVar[bool] = False
    """Whether an update may send only some fields, and so does not need the whole row."""

    @property
    def governed(self) -> frozenset[str]:
        """The columns for which the option `write` has a policy."""
        return self.lenient | self.enforced

    @property
    def lenient(self) -> frozenset[str]:
        """The columns whose fields may differ from the row: any `write` policy but `always`."""
        return frozenset()

    @property
    def enforced(self) -> frozenset[str]:
        """The columns whose fields are put back whenever someone edits them."""
        return frozenset()

    @property
    def fills_only(self) -> frozenset[str]:
        """The columns that are written only to an empty field."""
        return frozenset()

    def choose(self, bound: Bound, writes: Writes) -> Effects:
        """Give each planned update its `FieldChoice`."""
        return Effects()

    def choose_for(
        self, bound: Bound, batch: PendingBatch, writes: list[PlannedWrite], shown: list[Record]
    ) -> tuple[list[PlannedWrite], Effects]:
        """Give these `writes` their `FieldChoice`, as `choose` does. `batch` has their rows.

        `shown` has the records that were already read from the target.
        """
        return writes, Effects()

    def on_restore(
        self, bound: Bound, write: PlannedWrite, row: Row, read: Callable[[], Row | None]
    ) -> tuple[FieldChoice, Effects]:
        """Choose the fields that `write` sends as it restores the deleted record of `row`.

        `read` returns the deleted record's values by field id, or `None` if they are unknown. It
        may cost a request.
        """
        return NO_EXCEPTIONS, Effects()

    def narrow(self, bound: Bound, write: PlannedWrite, payload: Any) -> Narrowed:
        """Return the part of `payload` that a create or an update sends, and the new hash."""
        return Narrowed(payload, write.sync_hash or "", write.sync_hash or "")


@dataclass(frozen=True, kw_only=True)
class Removal:
    """The strategy that decides what is kept of a deleted record. By default, nothing is kept."""

    goes_first: bool
    """Whether deletes go before creates, since the service limits the number of records."""

    releases: ClassVar[bool] = False
    """Whether the record stays in the target, and only loses its markers."""
    restores: ClassVar[bool] = False
    """Whether a deleted record comes back with its row."""

    def updates_before(
        self, bound: Bound, deletes: Iterable[PendingBatch]
    ) -> Iterable[PendingBatch]:
        """Yield the updates that must arrive before these deletes are sent."""
        return ()

    def before_deleting(
        self, bound: Bound, deletes: Iterable[PendingBatch]
    ) -> Iterable[PendingBatch]:
        """Yield each batch of deletes, once the ledger has what is needed to restore them."""
        return deletes

    def last_payload(self, bound: Bound, row: Row) -> Any:
        """Return the payload of a delete whose `row` is in the load."""
        return None

    def note_vanished(self, bound: Bound, gone: Mapping[Slot, DeletedRecord]) -> None:
        """Save what is needed to restore these records, which someone else has deleted."""

    def restore(self, bound: Bound, writes: Writes) -> Effects:
        """Turn each planned create into a restore, if the row's earlier record was deleted."""
        return Effects()

    def returning(self, create: PlannedWrite, gone: DeletedRecord) -> PlannedWrite | None:
        """Return a write that restores `gone` in place of `create`, or `None` if none can."""
        return None

    def restoring(
        self, bound: Bound, row: Row, payload: Any, copy: Row, changed: frozenset[str]
    ) -> tuple[Any, Row | None]:
        """Return the payload and the `Change.backup` of a create that brings back a `copy`.

        `changed` has the entries of the payload whose columns have changed since the delete.
        """
        return payload, {id_: value for id_, value in copy.items() if id_ not in changed}
