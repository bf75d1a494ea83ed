"""What one cell can mean. Its column settles which meaning holds."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from dlt_sinks.convert import as_moment
from dlt_sinks.errors import Rejected
from dlt_sinks.values import as_text, in_utc

MOST_DIGITS = 15  # what a spreadsheet or a service's number field keeps; longer ones are ids
_LONGEST_VALUE = 80


class Reading(NamedTuple):
    """A cell's value under each of two conventions, or `None` where that one cannot read it.

    The first is a decimal point or day first; the second, a decimal comma or month first.
    `kind` is a dlt type, or "code" for digits that are no quantity, or "long" for an integer
    that no double holds.
    """

    kind: str
    first: Any
    second: Any


def _certain(kind: str, value: Any) -> Reading:
    return Reading(kind, value, value)


def _number_form(mark: str, other: str) -> re.Pattern[str]:
    # A bare space or exponent is no proof of a number: "555 123 456" and "12E3" are codes.
    return re.compile(
        rf"""-?(
            (0|[1-9]\d*) ([{mark}]\d+)? | [{mark}]\d+
          | \d ([{mark}]\d+[eE][+-]? | [eE][+-]) \d\d?\d?
          | [1-9]\d?\d? (?P<gap>[{other}'\u2019\u00a0\u202f]) \d{{3}} ((?P=gap)\d{{3}})*
            ([{mark}]\d+)?
          | [1-9]\d?\d? (\ \d{{3}})+ [{mark}]\d+
        )""",
        re.VERBOSE | re.ASCII,
    )


_NUMBER_FORMS = {".": _number_form(".", ","), ",": _number_form(",", ".")}
_PLAIN_SIGNS = {0x2212: "-"} | {ord(sign) + 0xFEE0: sign for sign in "0123456789.,-"}  # full-width
# As accountants write it. Without a fraction, "(1)" and "2020-" are more likely text.
_DEBIT = re.compile(r"\((\d.*[.,]\d+)\)|(\d.*[.,]\d+)-")
_DIGITS = re.compile(r"-?(0|[1-9][0-9]*)")
_CODE = re.compile(r"[+-]?[0-9 ]+|((25[0-5]|2[0-4]\d|1?\d?\d)(\.(?!$)|$)){4}")  # or an IP address
_TIME = re.compile(r"\d\d:\d\d|\d?\d:\d\d:\d\d(\.\d{3}|\.\d{6})?", re.ASCII)
_YEAR = re.compile(r"[0-9]{4}")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)(?:\. |[-/. ])(\d\d?)(?:\. |[-/. ])(\d{4})(?!\d)")
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")


def read(value: Any, untyped: bool) -> Reading:
    if isinstance(value, str):
        short = len(value) <= _LONGEST_VALUE
        return _written(value) if untyped and short else _certain("text", value)
    if isinstance(value, bool):
        return _certain("bool", value)
    if isinstance(value, int):
        size = abs(value)
        return _certain("bigint" if size <= 2**53 else "long" if size < 2**63 else "code", value)
    if isinstance(value, Decimal):
        return _certain("decimal" if value.is_finite() else "text", value)
    if isinstance(value, float):
        return _certain("double" if math.isfinite(value) else "text", value)
    if isinstance(value, datetime):
        return _certain("timestamp", value)
    return _certain(_OTHER_KINDS.get(type(value), "text"), value)


_OTHER_KINDS = {date: "date", time: "time", bytes: "binary", dict: "json", list: "json"}


@lru_cache(maxsize=4096)
def _written(cell: str) -> Reading:
    text = cell.translate(_PLAIN_SIGNS)
    if _DIGITS.fullmatch(text) and len(text.lstrip("-")) <= MOST_DIGITS and text != "-0":
        return _certain("bigint", int(text))
    if _CODE.fullmatch(text):
        return _certain("code", cell)
    if (word := text.lower()) in ("true", "false"):
        return _certain("bool", word == "true")
    return _number(text) or _time(text) or _moment(text) or _certain("text", cell)


def _number(text: str) -> Reading | None:
    if debit := _DEBIT.fullmatch(text):
        text = "-" + (debit[1] or debit[2])

    def under(mark: str) -> Decimal | None:
        if not _NUMBER_FORMS[mark].fullmatch(text):
            return None
        bare = re.sub(rf"[^\deE+{mark}-]", "", text)
        return Decimal(bare.replace(mark, "."))

    point, comma = under("."), under(",")
    return None if point is None and comma is None else Reading("decimal", point, comma)


def _time(text: str) -> Reading | None:
    if not _TIME.fullmatch(text):
        return None
    try:
        return _certain("time", time.fromisoformat(text if text[2] == ":" else "0" + text))
    except ValueError:
        return None


def _moment(text: str) -> Reading | None:
    if not _YEAR.search(text) or _NANOSECONDS.search(text):
        return None
    first, second = (_parsed(_YEAR_LAST.sub(iso, text, 1)) for iso in (r"\3-\2-\1", r"\3-\1-\2"))
    if not (either := first or second):
        return None
    return Reading("timestamp" if isinstance(either, datetime) else "date", first, second)


@lru_cache(maxsize=1)  # most dates are spelt the same under both conventions
def _parsed(text: str) -> date | None:
    try:
        return without_midnight(as_moment(text))
    except Rejected:
        return None


def without_midnight(moment: date) -> date:
    """A workbook cannot tell a day from its midnight, so no other spreadsheet file may."""
    if isinstance(moment, datetime) and not moment.tzinfo and moment.time() == time():
        return moment.date()
    return moment


def _as_timestamp(moment: date) -> datetime:
    return in_utc(moment if isinstance(moment, datetime) else datetime.combine(moment, time()))


def _nested(value: Any) -> Any:
    """Inside JSON, dlt carries only doubles and 64-bit integers. Other numbers go as digits."""
    if isinstance(value, dict):
        return {as_text(name): _nested(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_nested(item) for item in value]
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value and value.is_finite():
        return float(value)
    return spelt(value) if read(value, False).kind in ("code", "decimal", "text") else value


def spelt(value: Any) -> Any:
    """A value as text, even one of a database driver's own types."""
    try:
        return None if value is None else as_text(value)
    except TypeError:
        return str(value)


CASTS: dict[str | None, Callable[[Any], Any]] = {
    "decimal": lambda number: Decimal(str(number)),
    "double": float,
    "json": _nested,
    "text": spelt,
    "timestamp": _as_timestamp,
}
