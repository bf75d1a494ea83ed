"""Refused rows, kept whole so that later runs can try them again."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from uuid import uuid4

import sqlalchemy as sa

from dlt_sinks.changes.model import Refusal
from dlt_sinks.ledger import codec
from dlt_sinks.ledger.database import Database
from dlt_sinks.ledger.schema import quarantine
from dlt_sinks.model import Row

_PAGE = 500


class Held(NamedTuple):
    id: str
    """Sorts in the order that the rows came in."""
    key: str
    row: Row | None
    key_values: Row
    refusal: Refusal


class Quarantine:
    def __init__(self, database: Database, place: int) -> None:
        self._database = database
        self._place = place
        self._ours = quarantine.c.place == place
        self._attempt = uuid4().hex

    def __len__(self) -> int:
        return int(self._database.run(sa.select(sa.func.count()).where(self._ours))[0][0])

    def __iter__(self) -> Iterator[Held]:
        query = quarantine.select().where(self._ours).order_by(quarantine.c.id).limit(_PAGE)
        last = ""
        while page := self._database.run(query.where(quarantine.c.id > last)):
            for held in page:
                row = None if held.row is None else codec.loads(held.row)
                refusal = Refusal(held.reason, held.column_name)
                yield Held(held.id, held.key, row, codec.loads(held.key_values), refusal)
            last = page[-1].id

    def add(self, refused: Iterable[Held]) -> None:
        rows = [
            {
                "place": self._place,
                "id": held.id,
                "key": held.key,
                "row": None if held.row is None else codec.dumps(held.row),
                "key_values": codec.dumps(held.key_values),
                "column_name": held.refusal.column,
                "reason": held.refusal.reason,
                "attempt": self._attempt,
            }
            for held in refused
        ]
        self._database.put(quarantine, rows)

    def remove(self, ids: Iterable[str]) -> None:
        statement = quarantine.delete().where(self._ours, quarantine.c.id == sa.bindparam("id"))
        self._database.run(statement, [{"id": one} for one in ids])

    def release_retried(self) -> None:
        """After a full retry, forget the rows that were not refused again."""
        older = quarantine.c.attempt != self._attempt
        self._database.run(
            quarantine.delete().where(self._ours, older, quarantine.c.row.is_not(None))
        )

    def clear(self) -> None:
        self._database.run(quarantine.delete().where(self._ours))
