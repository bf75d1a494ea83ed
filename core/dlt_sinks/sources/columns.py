"""Decide a column's type from all of its values."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from dlt_sinks.convert import shown
from dlt_sinks.errors import ConfigError
from dlt_sinks.sources.cells import CASTS, Reading, read, spelt
from dlt_sinks.sources.model import Choices, Part, log

_NUMBERS = {"bigint", "long", "double", "decimal"}
_MOMENTS = {"date", "timestamp"}
_SHORTENED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d")


@dataclass(frozen=True)
class Rule:
    """How to turn a column's cells into values. `type` is `None` if it has no values."""

    type: str | None
    convention: int | None = None  # which reading of a string holds; `None` keeps it as written

    def value(self, cell: Any) -> Any:
        if cell is None:
            return None
        if self.convention is not None and isinstance(cell, str):
            cell = read(cell, True)[1 + self.convention]
        return cast(cell) if (cast := CASTS.get(self.type)) else cell


class _Example(NamedTuple):
    place: str
    cell: Any


class _Doubt(NamedTuple):
    meanings: tuple[str, str]
    options: tuple[str, str]


_MARK = _Doubt(("a decimal point", "a decimal comma"), ("--decimal .", "--decimal ,"))
_ORDER = _Doubt(("the day first", "the month first"), ("--day-first", "--month-first"))


class Survey:
    """Counts a column's kinds of value, and keeps the first example of each finding."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._kinds: Counter[str] = Counter()
        self._examples: dict[str | int, _Example] = {}
        self._untyped = False

    def see(self, cell: Any, part: Part, number: int) -> None:
        reading = read(cell, part.untyped)
        self._kinds[reading.kind] += 1
        for finding in (reading.kind, *_findings(cell, reading)):
            if finding not in self._examples:
                self._examples[finding] = _Example(part.place(number), cell)
                self._untyped = part.untyped

    def rule(self, choices: Choices, *, is_key: bool) -> Rule:
        kind = _common_type(set(self._kinds))
        if choices.has_cursor and kind == "text" and len(self._kinds) > 1:
            # The rows at the cursor are read again, and would look new under another type.
            example = self._examples[self._kinds.most_common()[-1][0]]
            raise self._error(example, "has another type than the rest", "Cast it in --query")
        if is_key and (rule := self._key_rule(kind, choices)):
            return rule
        if kind == "text":
            self._warn_of_strays()
        if kind in ("text", None) or not self._untyped:
            return Rule(kind)
        return Rule(kind, self._convention(kind, choices))

    def _key_rule(self, kind: str | None, choices: Choices) -> Rule | None:
        """A key's text must not depend on the other rows, or a later file would rename it."""
        if example := self._examples.get("shortened"):
            raise self._error(example, "looks like an id that a spreadsheet cut", "Export it whole")
        if kind == "text" and (example := self._examples.get("respelt")):
            raise self._error(
                example,
                "would be another key in a column that held only its like",
                "Correct the column's other values",
            )
        if kind == "text" or "respelt number" in self._examples:
            return Rule("text")
        if self._kinds.keys() == _MOMENTS:
            return Rule("text", self._convention("date", choices) if self._untyped else None)
        return None

    def _convention(self, kind: str | None, choices: Choices) -> int:
        if kind in _MOMENTS:
            doubt, chosen = _ORDER, {True: 0, False: 1, None: None}[choices.day_first]
        else:
            doubt, chosen = _MARK, {".": 0, ",": 1, None: None}[choices.decimal]
        proofs = [self._examples.get(convention) for convention in (0, 1)]
        if proofs[0] and proofs[1]:
            other = f"{shown(proofs[0].cell)} ({proofs[0].place}) has {doubt.meanings[0]}"
            raise self._error(proofs[1], f"has {doubt.meanings[1]}, but {other}", "Write all alike")
        if chosen is not None:
            if against := proofs[1 - chosen]:
                problem = f"does not fit {doubt.options[chosen]}"
                raise self._error(against, problem, f"Pass {doubt.options[1 - chosen]}")
            return chosen
        if not any(proofs) and (example := self._examples.get("ambiguous")):
            problem = f"may have {' or '.join(doubt.meanings)}"
            raise self._error(example, problem, f"Pass {' or '.join(doubt.options)}")
        return 1 if proofs[1] else 0

    def _warn_of_strays(self) -> None:
        stray = self._examples.get("text")
        typed = self._kinds.total() - self._kinds["text"] - self._kinds["code"]
        if stray and typed > self._kinds["text"] and "code" not in self._kinds:
            log.warning(
                "%s: %s makes the whole column %r text.",
                *(stray.place, shown(spelt(stray.cell)), self.name),
            )

    def _error(self, example: _Example, problem: str, fix: str) -> ConfigError:
        return ConfigError(
            f"{example.place}, column {self.name!r}: {shown(example.cell)} {problem}. "
            f"{fix}, or keep the column as written with --text {self.name!r}."
        )


def _findings(cell: Any, reading: Reading) -> list[str | int]:
    """What a string says about its column. A number names the one convention that reads it."""
    if not isinstance(cell, str) or reading.kind in ("text", "code"):
        return []
    found: list[str | int] = []
    if reading.first != reading.second:
        found.append(0 if reading.second is None else 1 if reading.first is None else "ambiguous")
    if reading.kind == "bigint":
        found += [] if cell.isascii() else ["respelt number"]
    elif reading.kind == "decimal":
        # "1.234" is spelt as we would spell it, but may be 1234.
        if spelt(reading.first) != cell or reading.second is not None:
            found.append("respelt number")
        if _SHORTENED_ID.fullmatch(cell):
            found.append("shortened")
    elif spelt(reading.first) != cell:
        found.append("respelt")
    return found


def _common_type(kinds: set[str]) -> str | None:
    if not kinds:
        return None
    if kinds <= {"bigint", "long"}:
        return "bigint"
    if kinds <= _NUMBERS:
        return "double" if kinds <= {"bigint", "double"} else "decimal"
    if kinds == _MOMENTS:
        return "timestamp"
    return next(iter(kinds)) if len(kinds) == 1 and "code" not in kinds else "text"
