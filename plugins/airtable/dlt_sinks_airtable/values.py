"""Turn a value into the cell that a field of a given type holds. Pure. `None` means empty."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

from dlt_sinks import Rejected
from dlt_sinks.convert import as_bool, as_decimal, as_double, as_moment, shown
from dlt_sinks.values import as_text, in_utc
from dlt_sinks_airtable.fields import ATTACHMENTS, LINK, PLAIN_TEXT, Field

_LONGEST_TEXT = 100_000
# Airtable reads formatted text as Markdown, so whatever could start markup is escaped.
_MARKUP = re.compile(r"[\\*_`~\[\]<>#&+-]|(?<=\d)[.)](?=\s)")
_CLOCK = re.compile(r"(-?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")


def to_cell(value: Any, field: Field) -> Any:
    is_text = field.type in (*PLAIN_TEXT, "richText")
    if value is None or (isinstance(value, str) and not (value if is_text else value.strip())):
        return None
    cell = _rating(value, field) if field.type == "rating" else _CONVERTERS[field.type](value)
    # Airtable keeps none of these: each is an empty cell.
    return None if cell is False or cell in ("", []) else cell


def _text(value: Any) -> str:
    text = as_text(value)
    try:
        length = len(text.encode("utf-16-le")) // 2  # as JavaScript counts
    except UnicodeError as error:
        raise Rejected("it has half of a character, which is not text. Repair it") from error
    if length > _LONGEST_TEXT:
        raise Rejected(f"it has {length:,} characters, and a cell holds 100,000. Shorten it")
    return text


def _percent(value: Any) -> int | float:
    if isinstance(value, str) and value.rstrip().endswith("%"):
        sign, digits, exponent = as_decimal(value.rstrip()[:-1]).as_tuple()
        value = Decimal((sign, digits, int(exponent) - 2))  # dividing would round a long one
    return as_double(value)


def _duration(value: Any) -> int | float:
    if isinstance(value, timedelta):
        return as_double(value.total_seconds())
    if clock := _CLOCK.fullmatch(as_text(value).strip()):
        seconds = Decimal(clock[2]) * 3600 + Decimal(clock[3]) * 60 + Decimal(clock[4])
        return as_double(-seconds if clock[1] else seconds)
    if ":" in as_text(value):
        raise Rejected(f"{shown(value)} is no clear duration. Give seconds, or h:mm:ss")
    return as_double(value)


def _rating(value: Any, field: Field) -> int | None:
    stars, most = as_double(value), field.options["max"]
    if stars not in range(most + 1):
        raise Rejected(f"{shown(value)} is no rating. Give a whole number from 0 to {most}")
    return int(stars) or None


def _instant(value: Any) -> datetime:
    moment = as_moment(value)
    return in_utc(moment if isinstance(moment, datetime) else datetime.combine(moment, time()))


def _date_time(value: Any) -> str:
    return _instant(value).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _items(value: Any, separator: str = ",") -> list[Any]:
    """The items of a list, of JSON text, or of text that separates them."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        value = re.split(separator, value)
    elif not isinstance(value, list | tuple):
        value = [value]
    return [item for item in value if as_text(item).strip()]


def _plain(value: Any, what: str) -> str:
    if isinstance(value, list | tuple | dict):
        raise Rejected(f"{shown(value)} is nested. Give {what}")
    return _text(value).strip()


def _choice(value: Any) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    return _plain(value, "the name of one choice")


def _choices(value: Any) -> list[str]:
    return list(dict.fromkeys(_plain(item, "the names of choices") for item in _items(value)))


def _links(value: Any) -> list[str]:
    ids = [as_text(item).strip() for item in _items(value)]
    for id_ in ids:
        if not re.fullmatch(r"rec[A-Za-z0-9]{14}", id_):
            raise Rejected(f"{shown(id_)} is not the id of a record. To link by key, use `links`")
    return list(dict.fromkeys(ids))


def _attachment(item: Any) -> dict[str, str]:
    given = item if isinstance(item, dict) else {"url": item}
    url = _text(given.get("url")).strip()
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", url):
        raise Rejected(f"{shown(item)} is not the web address of a file")
    name = _text(given.get("filename") or given.get("name"))
    return {"url": url, "filename": name} if name else {"url": url}


def _barcode(value: Any) -> dict[str, str] | None:
    is_cell = isinstance(value, dict) and value.keys() <= {"text", "type"}
    given = value if is_cell else {"text": value}
    cell = {name: _plain(part, "a barcode's text") for name, part in given.items()}
    return {name: part for name, part in cell.items() if part} if cell.get("text") else None


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(PLAIN_TEXT, _text),
    "richText": lambda value: _text(_MARKUP.sub(r"\\\g<0>", as_text(value))),
    "number": as_double,
    "currency": as_double,
    "percent": _percent,
    "duration": _duration,
    "checkbox": as_bool,
    "date": lambda value: _instant(value).date().isoformat(),
    "dateTime": _date_time,
    "singleSelect": _choice,
    "multipleSelects": _choices,
    "barcode": _barcode,
    LINK: _links,
    ATTACHMENTS: lambda value: [_attachment(one) for one in _items(value, r"[,\s]+(?=https?://)")],
}

WRITABLE = {*_CONVERTERS, "rating"}
