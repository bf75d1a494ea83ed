"""A place's records by the page, as JSON, so that no record becomes a Python object."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from dlt_sinks.ledger.database import Database
from dlt_sinks.ledger.schema import records

_PAGE = 50_000
_AS_ARRAYS = """
SELECT json_group_array(key), json_group_array(number), json_group_array(stamp)
FROM (SELECT key, number, stamp FROM dlt_sinks_records WHERE place = :place AND {}) AS page
"""
_AFTER = sa.text(
    _AS_ARRAYS.format(f"(key, number) > (:key, :number) ORDER BY key, number LIMIT {_PAGE}")
)
_OF_KEYS = sa.text(_AS_ARRAYS.format("key IN (SELECT value FROM json_each(:keys))"))
_PUT = sa.text("""
INSERT OR REPLACE INTO dlt_sinks_records
SELECT :place, key, :number, value, NULL, '{}' FROM json_each(:stamps)
""")
_DELETE = sa.text("""
DELETE FROM dlt_sinks_records
WHERE place = :place AND number = :number AND key IN (SELECT value FROM json_each(:keys))
""")

Page = tuple[list[str], list[int], list[str]]
"""Keys, numbers and stamps."""


@dataclass(frozen=True)
class BulkRecords:
    database: Database
    place: int

    def outnumber(self, count: int) -> bool:
        query = sa.select(records.c.number).where(records.c.place == self.place)
        return bool(self.database.run(query.offset(count).limit(1)))

    def all(self) -> Iterator[Page]:
        last = ("", 0)
        while (page := self._page(_AFTER, key=last[0], number=last[1]))[0]:
            yield page
            last = page[0][-1], page[1][-1]

    def of(self, keys: list[str]) -> Page:
        return self._page(_OF_KEYS, keys=json.dumps(keys))

    def put(self, number: int, stamps: str) -> None:
        """`stamps` is a JSON object, by key."""
        self.database.run(_PUT, {"place": self.place, "number": number, "stamps": stamps})

    def delete(self, number: int, keys: str) -> None:
        """`keys` is a JSON array."""
        self.database.run(_DELETE, {"place": self.place, "number": number, "keys": keys})

    def _page(self, query: sa.Executable, **values: object) -> Page:
        [arrays] = self.database.run(query, {"place": self.place, **values})
        keys, numbers, stamps = map(json.loads, arrays)
        return keys, numbers, stamps
