"""What the readers are told, and what they give back."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from dlt_sinks.errors import ConfigError, suggest
from dlt_sinks.model import Row
from dlt_sinks.values import similar_names

log = logging.getLogger("dlt_sinks")


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The user's answers to what a source cannot say about itself."""

    key: Sequence[str] = ()
    text: Sequence[str] = ()
    sheet: str | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    has_cursor: bool = False


@dataclass(frozen=True)
class Part:
    """One file, or one query's result."""

    label: str
    unit: Literal["line", "row"]
    names: Sequence[str]  # those known before any row is read
    rows: Iterable[tuple[int, Row]]
    untyped: bool = False  # its strings may stand for numbers and dates

    def place(self, number: int) -> str:
        return f"{self.label}, {self.unit} {number}"


def pick(wanted: str, names: Iterable[str], option: str, label: str, what: str = "column") -> str:
    """The name that the user means by `wanted`."""
    names = list(names)
    found = similar_names(wanted, names)
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(map(repr, found))
        raise ConfigError(f"{label}: {option} {wanted!r} may be {choices}. Spell it exactly.")
    hint = suggest(wanted, names) if names else "There are none."
    raise ConfigError(f"{label}: {option} {wanted!r} is no {what}. {hint}")


def column_names(names: Iterable[str], place: str) -> list[str]:
    """Names without the padding that dlt would trim, each of which must then be its own."""
    trimmed: dict[str, None] = {}
    for name in map(str.strip, names):
        if not name:
            raise ConfigError(f"{place}: a column has no name. Give it one.")
        if name in trimmed:
            raise ConfigError(f"{place}: two columns are named {name!r}. Rename one.")
        trimmed[name] = None
    return list(trimmed)
