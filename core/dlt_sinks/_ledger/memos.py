"""The memo of a table's last load: for each row's digest, the key and the hash that it was given.

It is only a cache. A memo is used only by a load with the same `basis`: see `steps/recall.py`.
"""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from dlt_sinks._ledger.database import Database
from dlt_sinks._ledger.schema import memos

_PAGES_A_QUERY = 8


class Memos:
    """One partition's memo of one table, in pages that only the engine can read."""

    def __init__(self, database: Database, place: int, lane: str) -> None:
        self._database = database
        self._place, self._lane = place, lane
        self._ours = (memos.c.place == place) & (memos.c.lane == lane)

    def pages(self, basis: str) -> Iterator[bytes]:
        query = sa.select(memos.c.page, memos.c.content).where(self._ours, memos.c.basis == basis)
        for rows in self._database.pages(query, [memos.c.page], _PAGES_A_QUERY):
            yield from (bytes(row.content) for row in rows)

    def replace(self, basis: str, pages: Iterable[bytes]) -> None:
        with self._database.transaction():
            self._database.run(memos.delete().where(self._ours))
            for number, content in enumerate(pages):
                row = (self._place, self._lane, number, basis, content)
                self._database.put_tuples(memos, memos.columns.keys(), [row])

    def forget_all(self) -> None:
        """Drop the memos of every partition."""
        self._database.run(memos.delete().where(memos.c.place == self._place))
