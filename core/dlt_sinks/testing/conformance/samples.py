"""The rows that the suite loads."""

from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from dlt_sinks.model import Row

TYPES = {
    "id": "text",
    "name": "text",
    "note": "text",
    "whole": "bigint",
    "real": "double",
    "exact": "decimal",
    "flag": "bool",
    "day": "date",
    "moment": "timestamp",
    "clock": "time",
    "blob": "binary",
    "nested": "json",
}
"""Every column that is sent, with its dlt type."""

KEYS = ("1", "10", "01", "a", "A", "a/b", "a%2Fb", 'it\'s "x" \\ {y}', "鍵 🔑", "k" * 200)
"""Each is another row, whatever the service does with case, prefixes and quotes."""

ORDINARY: dict[str, tuple[str, Any]] = {
    "plain text": ("note", "plain"),
    "plain number": ("whole", 42),
    "null": ("note", None),
}
"""These must arrive."""

AWKWARD: dict[str, tuple[str, Any]] = {
    "empty text": ("note", ""),
    "spaces": ("note", "  two  spaces  "),
    "line breaks": ("note", "one\ntwo\r\n\tthree"),
    "quotes": ("note", "'single' \"double\" \\back {brace} 100% a&amp;b"),
    "unicode": ("note", "Zoë 日本語 עברית e\u0301 👩\u200d🔬"),
    "control characters": ("note", "a\x00b\x1bc\u2028d"),
    "markup": ("note", "*bold* <b>x</b> [a](b) :smile: =1+1"),
    "text like a number": ("note", "007"),
    "text like null": ("note", "null"),
    "long text": ("note", "🙂 words" * 600),
    "very long text": ("note", "0123456789" * 15_000),
    "zero": ("whole", 0),
    "integer past a double": ("whole", 2**53 + 1),
    "least integer": ("whole", -(2**63)),
    "long double": ("real", 0.1 + 0.2),
    "tiny double": ("real", 1e-300),
    "huge double": ("real", 1.5e300),
    "money": ("exact", Decimal("19.90")),
    "long decimal": ("exact", Decimal("12345678901234567890.123456789")),
    "true": ("flag", True),
    "false": ("flag", False),
    "leap day": ("day", date(2024, 2, 29)),
    "old date": ("day", date(1815, 12, 10)),
    "offset": ("moment", datetime(2024, 1, 1, 0, 15, tzinfo=timezone(timedelta(hours=5.5)))),
    "microseconds": ("moment", datetime(2024, 3, 5, 6, 7, 8, 123456, timezone.utc)),
    "time of day": ("clock", time(23, 59, 58)),
    "bytes": ("blob", b"\x00\xff\xfe"),
    "nested": ("nested", {"a": [1, None, {"b": "ü"}], "c": True}),
}
"""Each must arrive as it is, or be rejected."""


def items(*ids: object, name: str = "first") -> list[Row]:
    return [{"id": str(id_), "name": name} for id_ in ids]


def value_rows() -> list[Row]:
    """A row for each value, with the value's name as its key."""
    cases = (ORDINARY | AWKWARD).items()
    return [{"id": case, "name": "value", column: value} for case, (column, value) in cases]
