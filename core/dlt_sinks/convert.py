"""Read values as people write them, for plugins. Whatever is in doubt is `Rejected`."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from dateutil import parser

from dlt_sinks.errors import Rejected
from dlt_sinks.values import as_text

_TRUE = {"true", "yes", "y", "t", "on", "1", "x", "checked"}
_FALSE = {"false", "no", "n", "f", "off", "0", "unchecked"}
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_GROUPED_NUMBER = re.compile(
    r"(?P<whole>[+-]?(\d+|[1-9]\d{0,2}(?P<gap>[\s,.'\u2019])\d{3}((?P=gap)\d{3})*))"
    r"((?!(?P=gap))[.,](?P<fraction>\d+))?"
)
_THOUSAND_OR_FRACTION = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_LONGEST_DATE = 64


def shown(value: Any) -> str:
    """A value for an error message: quoted, on one line, and short."""
    text = as_text(value)
    return repr(text if len(text) <= 60 else text[:59] + "…")


def as_bool(value: Any) -> bool:
    """True or false, from the usual words in any letter case."""
    word = as_text(value).strip().casefold()
    if word not in _TRUE | _FALSE:
        raise Rejected(f"{shown(value)} is neither true nor false")
    return word in _TRUE


def as_decimal(value: Any) -> Decimal:
    """An exact number. Text may have a decimal comma, or separators between thousands."""
    text = as_text(value).strip().replace("\u2212", "-")
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text)
    if _THOUSAND_OR_FRACTION.fullmatch(text):
        raise Rejected(f"the comma in {shown(value)} may mark thousands or a fraction; remove it")
    if parts := _GROUPED_NUMBER.fullmatch(text):
        return Decimal(re.sub(r"[^\d-]", "", parts["whole"]) + "." + (parts["fraction"] or "0"))
    raise Rejected(f"{shown(value)} is not a number")


def as_double(value: Any) -> int | float:
    """A number for a service that stores doubles, refused if it would read back rounded."""
    exact = as_decimal(value)
    double = float(exact)
    if Decimal(repr(double)) != exact:
        raise Rejected(f"{shown(value)} has more digits than a number field keeps; use a text one")
    return int(double) if double.is_integer() and abs(double) <= 2**53 else double


def as_moment(value: Any) -> date | datetime:
    """A date, or a datetime if there is a time. Day and month are never guessed."""
    if isinstance(value, date):
        return value
    text = as_text(value).strip()
    year_first = re.match(r"\d{4}", text)
    if len(text) > _LONGEST_DATE or not re.search(r"\d{4}", text):
        raise _not_a_date(value)
    # dateutil fills in what is missing, so two different defaults show what the text left out.
    early = _parse(text, datetime(2000, 1, 1, 0), day_first=False)
    late = _parse(text, datetime(2004, 3, 3, 1), day_first=False)
    if early.date() != late.date():
        raise _not_a_date(value)
    if not year_first and _parse(text, datetime(2000, 1, 1, 0), day_first=True) != early:
        raise Rejected(f"{shown(value)} may be day first or month first; write it as YYYY-MM-DD")
    return early if early.hour == late.hour else early.date()


def _parse(text: str, default: datetime, *, day_first: bool) -> datetime:
    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise Rejected(f"the zone in {shown(text)} is ambiguous; write an offset, like +01:00")
        return offset

    # dateutil reads "GMT+2" as POSIX does, two hours behind; people mean two ahead.
    spelt = re.sub(r"(?i)(?:GMT|UTC)\s*(?=[+-]\d)", "", text)
    try:
        return parser.parse(spelt, default=default, dayfirst=day_first, tzinfos=zone)
    except (ValueError, OverflowError) as error:
        raise _not_a_date(text) from error


def _not_a_date(value: Any) -> Rejected:
    return Rejected(f"{shown(value)} is not a whole date; write it as YYYY-MM-DD")
