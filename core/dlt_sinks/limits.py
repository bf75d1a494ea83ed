"""What the core takes, whatever the sink. Each service has lower limits of its own."""

import re
from collections.abc import Iterable
from itertools import accumulate

from dlt_sinks.errors import LoadDiscarded, Rejected
from dlt_sinks.model import Row
from dlt_sinks.values import Unparsed, as_json

LARGEST_ROW = 16_000_000
"""In bytes: of its text, its binary values, and its lists and objects as JSON."""
DEEPEST = 100
"""Levels of lists and objects in one value. Python's stack gives out at about 300."""
MOST_COLUMNS = 2000
LONGEST_KEY = 2000
"""In bytes. PostgreSQL indexes little more."""

_OPENING = re.compile(r"\s*[\[{]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEP = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise LoadDiscarded(
            f"it has {count:,} columns, and a sink takes {MOST_COLUMNS:,}. Choose some with "
            "`fields`, or gather them in one column, as an object."
        )


def check_values(row: Row, columns: Iterable[str]) -> None:
    """Raise `Rejected` if these columns of the row are too large, too deep, or no Unicode."""
    sizes = {}
    for column in columns:
        value = row.get(column)
        if isinstance(value, str):
            sizes[column] = _size(value, column)
        elif isinstance(value, (list, dict, Unparsed)):
            if is_too_deep(text := as_json(value)):
                raise Rejected(f"it is nested over {DEEPEST} levels deep. Flatten it", column)
            sizes[column] = _size(text, column)
        elif isinstance(value, bytes):
            sizes[column] = len(value)
    if (total := sum(sizes.values())) > LARGEST_ROW:
        raise Rejected(
            f"the row has {total:,} bytes, and a sink takes {LARGEST_ROW:,}. Shorten this "
            "column, its largest, or leave it out with `fields`",
            max(sizes, key=sizes.__getitem__),
        )


def is_too_deep(json_text: str) -> bool:
    """Return whether JSON is nested too deep. It does not parse it, which would recurse."""
    if len(json_text) <= DEEPEST or not _OPENING.match(json_text):
        return False
    if json_text.count("[") + json_text.count("{") <= DEEPEST:
        return False
    unescaped = json_text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = b"".join(unescaped.split(b'"')[::2]).translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_STEP.__getitem__, brackets))) > DEEPEST


def _size(text: str, column: str) -> int:
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise Rejected("its text is not valid UTF-8. Mend its encoding", column) from None
