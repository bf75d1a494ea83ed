"""Imitate Airtable's `typecast` option, which converts a value before it is validated."""

import re
from typing import Any

from dlt_sinks_airtable.emulator import field_types
from dlt_sinks_airtable.emulator.formula import as_text

_NUMBER = re.compile(r"\s*\$?(-?[\d,]*\d(?:\.\d+)?(?:[eE][+-]?\d+)?)%?\s*")
_DURATION = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?")


def convert(value: Any, field_type: str) -> Any:
    """Convert `value` for a field of this type, or return it unchanged if that is not possible."""
    if field_type in field_types.LISTS:
        items = value.split(",") if isinstance(value, str) else value
        items = items if isinstance(items, list) else [items]
        return [_item(item, field_type) for item in items if item != ""]
    if field_type in field_types.TEXT:
        return _text(value)
    if field_type == "singleSelect":
        return _item(value, field_type) or None
    if field_type == "checkbox":
        return str(value).lower() in ("true", "1", "yes", "checked", "x")
    return _from_text(value, field_type) if isinstance(value, str) else value


def _from_text(text: str, field_type: str) -> Any:
    if field_type == "duration" and (match := _DURATION.fullmatch(text)):
        return float(match[1]) * 3600 + float(match[2]) * 60 + float(match[3] or 0)
    if field_type in (*field_types.NUMERIC, "rating") and (match := _NUMBER.fullmatch(text)):
        number = float(match[1].replace(",", ""))
        return number / 100 if field_type == "percent" else number
    match field_type:
        case "date":
            return re.split("[T ]", text)[0]
        case "dateTime":
            return text.replace(" ", "T", 1)
        case "barcode":
            return {"text": text}
    return text


def _item(value: Any, field_type: str) -> Any:
    text = _text(value)
    if not isinstance(text, str):
        return value
    return {"url": text.strip()} if field_type == "multipleAttachments" else text.strip()


def _text(value: Any) -> Any:
    if isinstance(value, bool | int):
        return str(value).lower()
    return as_text(value) if isinstance(value, float) else value
