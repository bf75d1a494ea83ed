"""JSON Lines, through Python's own `json`, which can keep every digit."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from dlt_sinks.convert import shown
from dlt_sinks.errors import ConfigError
from dlt_sinks.model import Row
from dlt_sinks.sources.lines import lines
from dlt_sinks.sources.model import Choices, Part, column_names
from dlt_sinks.values import as_json

DEEPEST = 100
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read(path: Path, choices: Choices) -> Part:
    return Part(str(path), "line", (), _rows(path, choices.encoding))


def _rows(path: Path, encoding: str) -> Iterator[tuple[int, Row]]:
    decoder = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object)
    for number, line in enumerate(lines(path, encoding), 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            row = decoder.decode(line)
            _check(row, line)
        except (ValueError, ArithmeticError, RecursionError) as error:
            syntax = isinstance(error, json.JSONDecodeError)
            problem = (
                re.sub(r": line \d+ (column \d+).*", r" at \1", str(error)) if syntax else error
            )
            raise ConfigError(
                f"{place}: {shown(line.strip())} cannot be read: {problem}. "
                "Write one whole JSON object on each line."
            ) from error
        yield number, dict(zip(column_names(row, place), row.values(), strict=True))


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(found := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"it has the name {name!r} twice")
    return found


def _check(row: Any, line: str) -> None:
    """Refuse here what dlt's own files could not hold."""
    if not isinstance(row, dict):
        raise ValueError("it is no object")
    if line.count("{") + line.count("[") > DEEPEST and _depth(row) > DEEPEST:
        raise ValueError(f"it is nested over {DEEPEST} levels deep")
    if _SURROGATE.search(line) and re.search("[\ud800-\udfff]", as_json(row)):
        raise ValueError("it has half of a \\u surrogate pair")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
