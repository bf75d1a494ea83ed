"""The engine's inputs, such as a load and its tables, as values with none of dlt's types."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from dlt_sinks._definition.listing import Listing, Reading
from dlt_sinks._engine.rules.diff import Rules
from dlt_sinks._ledger.database import ledger_exists, open_database
from dlt_sinks._ledger.stream import Stream
from dlt_sinks.model import Column, Disposition, Row
from dlt_sinks.options import Settings
from dlt_sinks.plugin import Plugin
from dlt_sinks.reports import Report, TableReport
from dlt_sinks.secrets import Secrets, wrap_errors
from dlt_sinks.values import similar_names

PLANNED = "planned"
"""The placeholder that a dry run uses for the address, id or receipt of what it would create."""


class Batches(Protocol):
    """A table's rows as Arrow batches, read afresh by each loop."""

    def __iter__(self) -> Iterator[Any]: ...

    def from_rows(self, rows: Sequence[Row]) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class TableLoad:
    """One table of a load: its columns, its key, its mode and a way to read its rows."""

    name: str
    disposition: Disposition
    columns: Mapping[str, Column]
    primary_key: tuple[str, ...]
    rules: Rules
    """The rules for the diff that follow from dlt's hints. The sink's options are added later."""
    rows: Callable[[], Iterable[Row]] | None = None
    """Reads the rows afresh. `None` if the load has no file for the table."""
    batches: Callable[[], Batches] | None = None
    past_rows: Callable[[], Iterable[Row]] | None = None
    """Reads the rows of earlier loads, for a repair."""
    refusal: str | None = None
    """The error message, if the table's dlt hints ask for something that a sink cannot do."""
    is_known: bool = True
    """Whether dlt's schema has the table. If not, it is included for another's links to it."""
    is_dropped: bool = False
    """Whether the table was dropped or retired. If so, the shrink guard allows deleting it all."""
    keeps_key: bool = False
    """Whether to use the key of the last delivered load, whatever the hints and options say now."""
    retires: Literal["release", "delete"] | None = None
    """What `retire` does with the table's records, overriding `on_delete`. `None` in other runs."""
    reading: Reading | None = None
    """The source settings, such as the query, with which the rows were read, if they are known."""
    null_columns: Sequence[str] = ()
    """The columns that held only nulls, which `columns` may lack."""
    states_mode: bool = True
    is_from_start: bool = False
    """Whether the source was read from its start, so that no cursor skipped any row."""

    @classmethod
    def unknown(cls, name: str, load_id: str, columns: Iterable[str] = ()) -> "TableLoad":
        return cls(
            name=name,
            disposition="merge",
            columns={column: Column(column, column, "text") for column in columns},
            primary_key=(),
            rules=Rules(load_id=load_id, strategy="delete-insert"),
            is_known=False,
        )


class Origin(NamedTuple):
    """The pipeline and file that a load came from, to tell apart syncs with the same names."""

    pipeline: str
    files: tuple[str, ...] = ()
    """Several spellings of the source file's path. Two loads that share one read the same file."""


class Claim(NamedTuple):
    """A sink's claim to a target. Two sinks with equal claims would take each other's records."""

    table: str
    target: str
    stream: str | None
    """The sink's stream, or `None` if the target has not been created yet."""


@dataclass
class Progress:
    """The progress of one load. The thread that delivers it writes here, and others read."""

    tables: dict[str, TableReport] = field(default_factory=dict)
    to_send: dict[str, int] = field(default_factory=dict)
    stop: threading.Event = field(default_factory=threading.Event)
    claims: set[Claim] = field(default_factory=set)
    vetoed: bool = False
    """Whether the plugin's `guard` stopped the load. The error alone could also be an outage."""

    @property
    def report(self) -> Report:
        report = Report()
        for name, table in self.tables.items():
            report.include(name, table)
        return report


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A sink, configured for one pipeline."""

    plugin: Plugin
    settings: Settings
    ledger: str = field(repr=False)
    stream: str
    real_stream: str | None = None
    """Under `dev_mode`, the pipeline's normal stream, whose target this run must not write to."""
    ledger_lasts: bool = True
    """Whether the ledger outlives the run. It does not in an Airflow task's temporary folder."""
    held: Stream | None = field(default=None, repr=False)
    """The stream, while a run holds it open and locked."""
    run_id: str | None = None
    """The run's id in the log. Without one, no change is logged."""
    listing: Listing = field(default_factory=Listing)

    @property
    def secrets(self) -> Secrets:
        return Secrets(self.settings.secrets(), loggers=self.plugin.description.loggers)

    def document(self, name: str) -> str | None:
        """Return the text stored under `name` for this stream. A missing ledger is not created."""
        with wrap_errors(self.settings.name):
            if not ledger_exists(self.ledger):
                return None
        with self.open_stream() as stream:
            return stream.document(name)

    @contextmanager
    def open_stream(self) -> Iterator[Stream]:
        """Yield the sink's stream. Errors inside name the sink, and hold none of its secrets."""
        opened = nullcontext(self.held) if self.held else self.connect()
        with wrap_errors(self.settings.name, self.secrets), opened as stream:
            yield stream

    @contextmanager
    def connect(self) -> Iterator[Stream]:
        with open_database(self.ledger) as database:
            yield Stream(database, self.settings.name, self.stream, self.settings.shared.partition)

    @contextmanager
    def holding(
        self, resources: Iterable[str] | None = None, wait: Callable[[], None] = lambda: None
    ) -> Iterator["Setup"]:
        """Yield this setup with its stream open and locked. The block's errors are not wrapped.

        If `resources` names the dlt resources that the run reads, the run first waits for its turn:
        see `Stream.queued`.
        """
        with ExitStack() as stack:
            with wrap_errors(self.settings.name, self.secrets):
                stream = stack.enter_context(self.connect())
                if resources is not None:
                    stack.enter_context(stream.queued(resources, wait))
                stack.enter_context(stream.locked())
            yield replace(self, held=stream)

    @contextmanager
    def locked_stream(self) -> Iterator[Stream]:
        """Yield the stream as `open_stream` does, with every other run kept out."""
        with self.open_stream() as stream, nullcontext() if self.held else stream.locked():
            yield stream


@dataclass(frozen=True, kw_only=True)
class Load(Setup):
    """One load, as one sink is to deliver it."""

    id: str
    tables: list[TableLoad]
    idle_tables: list[TableLoad]
    """The pipeline's tables that this load has no rows for."""
    to_finish: Collection[str] = ()
    """The names of idle tables to sync too, if they have quarantined rows or writes in doubt."""
    is_repair: bool = False
    """Whether the load may use only the targets that earlier runs wrote to, as a repair must."""
    is_baseline: bool = False
    """Whether the rows are only recorded in the ledger as delivered, and not sent."""
    is_refresh: bool = False
    """Whether the user asked for the sources to be read from their start."""
    is_limited: bool = False
    """Whether `--limit` cut the load short. Such a load deletes nothing and retries nothing."""
    is_dry_run: bool = False
    """Whether this is a dry run, which works on a copy of the ledger and sends nothing."""
    planned_keys: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By table, the keys that this dry run has pretended to write, in any of its loads."""
    read_by: str | None = None
    """The id of the run that extracted this load, if that is known."""
    origin: Origin | None = None
    read_tables: Collection[str] = ()
    """The tables of the resources that were extracted for this load, even those with no rows."""
    started_at: float = field(default_factory=time.time)

    @property
    def all_tables(self) -> list[TableLoad]:
        return [*self.idle_tables, *self.tables]

    def similar_table(self, name: str) -> str | None:
        """Return dlt's spelling of a table's name, or `None` if it has no such table."""
        names = {table.name for table in self.all_tables}
        return next(iter(sorted(similar_names(name, names))), None)
