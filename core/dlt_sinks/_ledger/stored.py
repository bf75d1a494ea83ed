"""What the service stored for a record, as far as that differs from what the sync sent."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from dlt_sinks._ledger.database import Database
from dlt_sinks._ledger.formats import dump_row, load_row
from dlt_sinks._ledger.schema import deleted, records, stored
from dlt_sinks.fields import loosely
from dlt_sinks.model import Row
from dlt_sinks.values import value_fingerprint

_PRUNE = f"""
DELETE FROM {stored} WHERE place = :place AND remote_id IN (
    SELECT remote_id FROM {stored} WHERE place = :place
    EXCEPT SELECT remote_id FROM {records} WHERE place = :place
    EXCEPT SELECT remote_id FROM {deleted} WHERE place = :place AND backup IS NULL
)
"""


def value_digest(value: Any) -> str:
    """Return a digest of the value that a field holds. It is empty for a null."""
    return "" if value is None else value_fingerprint(value)[:10]


def case_changes(sent: Row, held: Row) -> Row:
    """Return the `sent` texts that a record holds in another letter case, or trimmed."""
    return {
        name: value
        for name, value in sent.items()
        if isinstance(value, str) and isinstance(held.get(name), str)
        if value != held[name] and loosely(value) == loosely(held[name])
    }


@dataclass
class Stored:
    """How the service has stored one record, such as the values that it has reformatted."""

    key: Row = field(default_factory=dict)
    """The values by which `get` finds the record, if the plugin cannot read a record by its id."""
    respelt: dict[str, list[Any]] = field(default_factory=dict)
    """The values that the service reformatted, as `{field: [digest of stored value, sent
    value]}`.
    """
    own: dict[str, str] = field(default_factory=dict)
    """A digest of each value that the service itself put in an unmapped field, such as a
    default.
    """
    found: dict[str, str] = field(default_factory=dict)
    """A digest of each value that people had already entered, and that equalled the row's value."""

    def spell(self) -> str:
        return dump_row({name: part for name, part in vars(self).items() if part})

    def as_sent(self, held: Row) -> Row:
        """Return `held`, a record's values, with each reformatted one replaced by what was sent."""
        respelt = self.respelt.items()
        return held | {
            name: sent for name, (digest, sent) in respelt if value_digest(held.get(name)) == digest
        }


class StoredValues:
    """One table's `Stored` entries, by remote id. A record that is stored as sent needs none."""

    def __init__(self, database: Database, place: int) -> None:
        self._database = database
        self._place = place

    def of(self, remote_ids: Iterable[str]) -> dict[str, Stored]:
        ids = f"SELECT value FROM {self._database.EACH_ITEM.format(':ids')}"
        query = (
            f"SELECT remote_id, content FROM {stored} "
            f"WHERE place = :place AND remote_id {self._database.AMONG.format(ids)}"
        )
        values = {"place": self._place, "ids": json.dumps(list(remote_ids))}
        rows = self._database.run(sa.text(query), values)
        return {remote_id: Stored(**load_row(content)) for remote_id, content in rows}

    def put(self, entries: Mapping[str, Stored]) -> None:
        rows = [(self._place, remote_id, one.spell()) for remote_id, one in entries.items()]
        self._database.put_tuples(stored, ("place", "remote_id", "content"), rows)

    def forget(self, remote_ids: Collection[str]) -> None:
        ours = stored.c.place == self._place
        self._database.run(stored.delete().where(ours, stored.c.remote_id.in_(remote_ids)))

    def has_respelt(self) -> bool:
        ours = stored.c.place == self._place
        query = sa.select(stored.c.place).where(ours, stored.c.content.contains('"respelt"'))
        return bool(self._database.run(query.limit(1)))

    def prune(self) -> None:
        """Delete the entries of records that the ledger no longer has, live or restorable by id."""
        self._database.run(sa.text(_PRUNE), {"place": self._place})
