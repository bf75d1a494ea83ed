"""One stream's part of the ledger."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa
from filelock import Timeout

from dlt_sinks.errors import Fatal
from dlt_sinks.ledger.database import Database
from dlt_sinks.ledger.place import Place
from dlt_sinks.ledger.schema import documents, places

_LOCK_SECONDS = 5


@dataclass(frozen=True)
class Stream:
    database: Database
    sink: str
    name: str

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            held = self.database.lock(self.sink, self.name).acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise Fatal(
                f"another run of the stream {self.name!r} is using the ledger "
                f"{self.database.path}. Nothing was written. Run again when it has finished."
            ) from None
        with held:
            yield

    def latest_places(self) -> dict[str, Place]:
        """By table, the place that it was last sent to."""
        query = places.select().where(self._ours(places)).order_by(places.c.used_at)
        return {row.table_name: Place(self.database, row) for row in self.database.run(query)}

    def place(self, table: str, address: str | None, now: float) -> Place:
        """The table's place at this address, which is noted as first seen `now` if it is new."""
        name = {
            "sink": self.sink,
            "stream": self.name,
            "table_name": table,
            "address": address or "",
        }
        this = [places.c[column] == value for column, value in name.items()]
        with self.database.transaction():
            if not self.database.run(places.select().where(*this)):
                # Nobody can have written to a place that does not exist.
                times = {"opened_at": now if address else 0, "written_at": 0, "used_at": 0}
                self.database.run(places.insert().values(**name, **times))
            self.database.run(places.update().where(*this).values(used_at=time.time()))
            return Place(self.database, self.database.run(places.select().where(*this))[0])

    def document(self, name: str) -> str | None:
        query = sa.select(documents.c.content).where(
            self._ours(documents), documents.c.name == name
        )
        return next((row.content for row in self.database.run(query)), None)

    def save_documents(self, contents: Mapping[str, str]) -> None:
        owner = {"sink": self.sink, "stream": self.name}
        rows = [{**owner, "name": name, "content": text} for name, text in contents.items()]
        self.database.put(documents, rows)

    def _ours(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return (table.c.sink == self.sink) & (table.c.stream == self.name)
