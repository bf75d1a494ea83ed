"""Compare what a service holds with what it should, in whatever form it gives values back."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from dlt_sinks.convert import as_bool, as_decimal, as_moment, shown
from dlt_sinks.errors import Rejected
from dlt_sinks.model import Row
from dlt_sinks.testing.conformance.samples import TYPES
from dlt_sinks.testing.services import Deleted
from dlt_sinks.values import as_json, as_text

Entry = tuple[tuple[str, str], ...]
"""A row or a delete, with one spelling for each value."""

_MOST_LISTED = 8


def _day(value: Any) -> Any:
    day = as_moment(value)
    is_midnight = isinstance(day, datetime) and as_text(day).endswith("T00:00:00+00:00")
    return as_text(day)[:10] if is_midnight else day


_READERS: dict[str, Callable[[Any], Any]] = {
    "bigint": as_decimal,
    "double": as_decimal,
    "decimal": as_decimal,
    "bool": lambda value: as_bool(value) or None,  # a checkbox cannot tell false from null
    "date": _day,
    "timestamp": as_moment,
    "json": lambda value: as_json(
        json.loads(value, parse_float=Decimal) if isinstance(value, str) else value
    ),
}


def entry(item: Row | Deleted) -> Entry:
    """Fields that the suite did not send are left out, and so are empty ones."""
    if isinstance(item, Deleted):
        return (("id", item.id), ("deleted", "yes"))
    texts = ((name, _spelt(item.get(name), kind)) for name, kind in TYPES.items())
    return tuple((name, text) for name, text in texts if text)


def _spelt(value: Any, kind: str) -> str:
    if value is not None and kind in _READERS:
        with suppress(Rejected, ValueError):  # then it shows as the difference that it is
            value = _READERS[kind](value)
    return as_text(value)


def differences(held: Sequence[Entry], wanted: Sequence[Entry], spare: set[Entry]) -> list[str]:
    """What is wrong with `held`. Any number of each of `spare` may be there too."""
    have, want = Counter(held), Counter(wanted)
    extra = [one for one in have - want if one not in spare]
    return [
        *_listed("missing", want - have),
        *_listed("repeated", (one for one in extra if one in want)),
        *_listed("unexpected", (one for one in extra if one not in want)),
    ]


def out_of_date(held: Sequence[Entry], wanted: Sequence[Entry]) -> list[str]:
    """The keys of a log whose last message is not their last change."""
    last = {one[:1]: one for one in held}
    final = {one[:1]: one for one in wanted}
    return _listed(
        "not its key's last", (one for key, one in final.items() if last.get(key) != one)
    )


def _listed(problem: str, entries: Iterable[Entry]) -> list[str]:
    lines = [
        f"{problem}: " + ", ".join(f"{name}={shown(text)}" for name, text in one) for one in entries
    ]
    more = len(lines) - _MOST_LISTED
    return lines[:_MOST_LISTED] + [f"{problem}: {more} more"] * (more > 0)
