"""What the diff reads and writes."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dlt_sinks.changes.markers import Stamp
from dlt_sinks.model import Op

Strategy = Literal["append", "replace", "delete-insert", "upsert", "insert-only", "cdc"]
Slot = tuple[str, int]
"""A record's key, and its number among the records of that key."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How one load changes one table."""

    load_id: str
    strategy: Strategy
    mirror: bool = False
    """The load is the whole table: what it lacks is deleted."""
    has_cursor: bool = False
    hard_delete: str | None = None
    dedup_sort: str | None = None
    descending: bool = False
    create_only: frozenset[str] = frozenset()
    resend: bool = False
    keep_deleted: bool = False
    keep_absent: bool = False

    @property
    def merges(self) -> bool:
        return self.strategy not in ("append", "replace")


class Refusal(NamedTuple):
    reason: str
    column: str | None = None


class Entry(NamedTuple):
    """A row, reduced to what the diff needs."""

    position: int
    content: str = ""
    row: str = ""
    rank: Any = None
    delete: bool = False
    refusal: Refusal | None = None


class Known(NamedTuple):
    """A record that we believe the target holds."""

    number: int
    stamp: Stamp
    remote_id: str | None = None
    key_values: str = "{}"
    """As the ledger stores them. Only a delete needs them."""
    certain: bool = True
    """False if a create or delete of it may or may not have arrived."""


class Intent(NamedTuple):
    """A write that was about to leave, and whose outcome was never recorded."""

    op: Op
    stamp: Stamp
    delivery_id: str
    key_values: str


class Double(NamedTuple):
    """A second record under one marker."""

    number: int
    remote_id: str
    untouched: bool


class Step(NamedTuple):
    """A write to make. Its row stays on disk, at `position`, until it is sent."""

    op: Op
    key: str
    number: int
    stamp: Stamp
    position: int | None = None
    remote_id: str | None = None
    key_values: str = "{}"
    double: bool = False


@dataclass(slots=True)
class Decision:
    """What to do about one key."""

    steps: list[Step] = field(default_factory=list)
    refused: list[Entry] = field(default_factory=list)
    unchanged: int = 0
    collapsed: int = 0
    absent: int = 0
    """How many of the deletes are for rows that the load merely lacks."""
