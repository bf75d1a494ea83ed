"""`status()`: how a stream stands, by its ledger. It asks nothing of the service."""

from dataclasses import dataclass, field, replace

from dlt_sinks._ledger import Stream
from dlt_sinks._operations.streams import Ledger, Past, open_streams
from dlt_sinks.errors import ConfigError
from dlt_sinks.reports import PastRun

_RUNS = 20


@dataclass(frozen=True)
class TableStatus:
    records: int
    open_intents: int
    """Writes whose outcome the next run must find out."""
    quarantined: int


@dataclass(kw_only=True)
class Status:
    pipeline: str
    sink: str
    stream: str
    pending: bool
    """A load is unfinished. The next run finishes it."""
    ledger: str | None = None
    """Its name, with no password. `None` if there is none."""
    tables: dict[str, TableStatus] = field(default_factory=dict)
    runs: list[PastRun] = field(default_factory=list)
    """The last twenty. The latest is last."""


def status(pipeline: Past, *, sink: str | None = None) -> Status:
    """Return the records, open intents and quarantine of each table, and the last runs.

    Args:
        pipeline: One that has loaded a sink, or a `Ledger`.
        sink: For a fan-out, the name of the leg.
    """
    if len(found := statuses(pipeline, sink=sink)) != 1:
        names = ", ".join(f"{one.stream} of {one.sink}" for one in found) or "none"
        raise ConfigError(
            f"Say which is meant, with sink= or a Ledger's stream. There are: {names}."
        )
    return found[0]


def statuses(pipeline: Past, *, sink: str | None = None) -> list[Status]:
    """Return the `status` of each leg of a pipeline, or of each stream of a `Ledger`."""
    with open_streams(pipeline, sink) as streams:
        found = list(map(status_of, streams))
    if isinstance(pipeline, Ledger):
        return found
    from dlt_sinks._operations.attach import ledgers_of  # it imports dlt

    own = {"pipeline": pipeline.pipeline_name, "pending": pipeline.has_pending_data}
    known = {one.sink: replace(one, **own) for one in found}  # type: ignore[arg-type]
    return [
        known.get(name) or Status(sink=name, stream=setup.stream, **own)  # type: ignore[arg-type]
        for name, setup in ledgers_of(pipeline).items()
        if sink in (None, name)
    ]


def status_of(stream: Stream) -> Status:
    runs = stream.log.runs(_RUNS)
    return Status(
        pipeline=runs[0].pipeline if runs else stream.name,
        sink=stream.sink,
        stream=stream.name,
        pending=bool(len(stream.loads)),
        ledger=stream.database.name,
        tables={
            name: TableStatus(place.count(), place.count_intents(), len(place.quarantine))
            for name, place in sorted(stream.latest_places().items())
        },
        runs=runs[::-1],
    )
