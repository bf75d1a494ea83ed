"""Read a source once, into a temporary file, and give its rows back with their types.

No type is known before the last row. Reading twice instead would let the source change between.
"""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator

from dlt_sinks.errors import ConfigError
from dlt_sinks.model import Row
from dlt_sinks.sources.columns import Rule, Survey
from dlt_sinks.sources.model import Choices, Part, pick

MOST_COLUMNS = 2000
_CHUNK_ROWS = 500
_AS_IN_DLT = dict.fromkeys(map(ord, "\n\r'\"▶"), "_")  # its naming convention `direct`


class TypedTable:
    def __init__(self, label: str, parts: Iterable[Part], choices: Choices) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the table
        weakref.finalize(self, self._spool.close)
        self._chunks = 0
        self._surveys: dict[str, Survey] = {}
        self._spellings: dict[str, str] = {}
        for part in parts:
            self._take(part)
        # JSON Lines without rows has no columns to check a name against.
        names = list(self._surveys) or [*choices.key, *choices.text]
        self.key = list(dict.fromkeys(pick(name, names, "--key", label) for name in choices.key))
        text = {pick(name, names, "--text", label) for name in choices.text}
        self.rules = {
            name: Rule("text") if name in text else survey.rule(choices, is_key=name in self.key)
            for name, survey in self._surveys.items()
        }

    def __iter__(self) -> Iterator[list[Row]]:
        values = [(name, rule.value) for name, rule in self.rules.items()]
        offset = 0
        for _ in range(self._chunks):
            self._spool.seek(offset)
            chunk = pickle.load(self._spool)
            offset = self._spool.tell()
            yield [{name: value(row.get(name)) for name, value in values} for row in chunk]

    def _take(self, part: Part) -> None:
        for name in part.names:
            self._survey(name, part)
        chunk = []
        for number, row in part.rows:
            for name, cell in row.items():
                survey = self._surveys.get(name) or self._survey(name, part)
                if cell != cell:  # NaN, which dlt takes for null
                    row[name] = None
                elif cell is not None:
                    survey.see(cell, part, number)
            chunk.append(row)
            if len(chunk) == _CHUNK_ROWS:
                self._keep(chunk)
        if chunk:
            self._keep(chunk)

    def _survey(self, name: str, part: Part) -> Survey:
        if (twin := self._spellings.setdefault(name.translate(_AS_IN_DLT), name)) != name:
            raise ConfigError(
                f"{part.label}: dlt takes {twin!r} and {name!r} for one column. Rename one."
            )
        survey = self._surveys.setdefault(name, Survey(name))
        if len(self._surveys) > MOST_COLUMNS:
            raise ConfigError(f"{part.label}: it has over {MOST_COLUMNS} columns. Remove some.")
        return survey

    def _keep(self, chunk: list[Row]) -> None:
        pickle.dump(chunk, self._spool)
        self._chunks += 1
        chunk.clear()
