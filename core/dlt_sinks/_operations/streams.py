"""Open the ledger streams that `status`, `runs` and similar functions read.

Reading through a `Ledger` does not import dlt.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Union

from dlt_sinks._definition.listing import unqualified
from dlt_sinks._ledger.database import ledger_exists, open_database
from dlt_sinks._ledger.stream import Stream, streams_in
from dlt_sinks._operations.ledger import Ledger
from dlt_sinks.errors import ConfigError, suggest
from dlt_sinks.secrets import Secrets, secret_parts, wrap_errors

if TYPE_CHECKING:
    import dlt


Past = Union["dlt.Pipeline", Ledger]


def as_url(ledger: str) -> str:
    return ledger if "://" in ledger else f"sqlite:///{ledger}"


@contextmanager
def open_streams(source: Past, sink: str | None = None) -> Iterator[list[Stream]]:
    """Yield the ledger streams of `source`: one for each sink of a pipeline, or a `Ledger`'s.

    If `sink` is given, only that sink's streams are yielded.
    """
    with _of_ledger(source) if isinstance(source, Ledger) else _of_pipeline(source) as streams:
        if sink and streams and all(one.sink != sink for one in streams):
            raise ConfigError(
                f"There is no sink {sink!r}. {suggest(sink, {s.sink for s in streams})}"
            )
        yield [one for one in streams if sink in (None, one.sink)]


@contextmanager
def _of_ledger(ledger: Ledger) -> Iterator[list[Stream]]:
    url = as_url(ledger.url)
    with (
        wrap_errors("ledger", Secrets(secret_parts(url, whole=False))),
        open_database(url, create=False) as database,
    ):
        streams = [one for one in streams_in(database) if ledger.sink in (None, one.sink)]
        chosen = [one for one in streams if ledger.stream in (None, one.name)]
        chosen = chosen or [one for one in streams if ledger.stream == unqualified(one.name)]
        if ledger.stream and not chosen:
            hint = suggest(ledger.stream, {s.name for s in streams}) if streams else "It is empty."
            raise ConfigError(f"it has no stream {ledger.stream!r}. {hint}")
        yield chosen


@contextmanager
def _of_pipeline(pipeline: "dlt.Pipeline") -> Iterator[list[Stream]]:
    from dlt_sinks._operations.attach import ledgers_of  # it imports dlt

    with ExitStack() as stack:
        yield [
            replace(stack.enter_context(setup.open_stream()), sink=name)
            for name, setup in ledgers_of(pipeline).items()
            if ledger_exists(setup.ledger)
        ]
