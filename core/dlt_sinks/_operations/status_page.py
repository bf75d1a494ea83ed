"""`status_page()`: one self-contained HTML page on how syncs stand."""

from dataclasses import dataclass
from datetime import datetime, timezone
from importlib.resources import files
from itertools import islice

from jinja2 import Environment, StrictUndefined

from dlt_sinks import clock
from dlt_sinks._ledger import Stream
from dlt_sinks._operations.quarantine import FailedRow, listed
from dlt_sinks._operations.status import Status, status_of
from dlt_sinks._operations.streams import Past, open_streams
from dlt_sinks.reports import LoggedChange, PastRun, spell_key
from dlt_sinks.values import printable_lines

_ROWS_SHOWN = 20
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60}


@dataclass(frozen=True)
class _Section:
    status: Status
    last_good: PastRun | None
    """The last run that read the source and delivered it."""
    quarantine: list[FailedRow]
    changes: list[LoggedChange]


def status_page(*pipelines: Past) -> str:
    """Return a page with each sync's freshness, runs, quarantine and recent changes.

    It shows values of rows, so share it as you would the data. It loads nothing and runs no script.

    Args:
        *pipelines: Each is one that has loaded a sink, or a `Ledger`.
    """
    sections: list[_Section] = []
    for pipeline in pipelines:
        with open_streams(pipeline) as streams:
            sections += map(_section, streams)
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable_lines(value) if type(value) is str else value,
    )
    environment.filters |= {"key": spell_key, "age": _age, "count": "{:,}".format, "time": _time}
    template = environment.from_string((files(__package__) / "status_page.html").read_text("utf-8"))
    now = datetime.fromtimestamp(clock.now(), timezone.utc).isoformat()
    return template.render(sections=sections, now=now)


def _section(stream: Stream) -> _Section:
    places = sorted(stream.latest_places().items())
    held = (listed(name, row) for name, place in places for row in place.quarantine)
    return _Section(
        status_of(stream),
        stream.log.last_good_run(),
        list(islice(held, _ROWS_SHOWN)),
        list(islice(stream.log.changes(), _ROWS_SHOWN)),
    )


def _time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M} UTC"


def _age(moment: str) -> str:
    seconds = clock.now() - datetime.fromisoformat(moment).timestamp()
    for unit, length in _UNITS.items():
        if (count := int(seconds // length)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"
