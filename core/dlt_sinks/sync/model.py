"""What a sync is given, free of dlt's types."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from dlt_sinks.changes.model import Rules
from dlt_sinks.model import Column, Row
from dlt_sinks.options import Settings
from dlt_sinks.plugin import Plugin
from dlt_sinks.reports import TableReport
from dlt_sinks.secrets import Secrets


class Batches(Protocol):
    """A table's rows as Arrow batches, read afresh by each loop."""

    def __iter__(self) -> Iterator[Any]: ...

    def count(self) -> int: ...

    def from_rows(self, rows: Sequence[Row]) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class TableLoad:
    """One table's part in a load."""

    name: str
    disposition: Literal["append", "merge", "replace"]
    columns: Mapping[str, Column]
    primary_key: tuple[str, ...]
    rules: Rules
    """As far as dlt's hints decide them."""
    rows: Callable[[], Iterable[Row]] | None
    """Reads the rows afresh. `None` if the load has no file for the table."""
    batches: Callable[[], Batches]
    refusal: str | None = None
    """What dlt was asked for that a sink cannot honour."""


@dataclass
class Progress:
    """Written by the sync, and read by whoever watches it."""

    tables: dict[str, TableReport] = field(default_factory=dict)
    to_send: dict[str, int] = field(default_factory=dict)
    stop: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True, kw_only=True)
class Load:
    plugin: Plugin
    settings: Settings
    secrets: Secrets
    ledger: str
    stream: str
    tables: list[TableLoad]
    idle_tables: list[TableLoad]
    """Tables that the load leaves out. Those with unfinished business are synced too."""
    documents: Mapping[str, str]
    """Saved in the ledger once all is delivered."""
    started_at: float = field(default_factory=time.time)
