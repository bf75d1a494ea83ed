"""Cells: a payload's entries, each with a digest of the value last sent to its field.

A record's hash has one such digest for each field. So an update can send only what has changed, and
a person's edit stays until that field's own column changes, even if the ledger is lost.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from dlt_sinks._engine.mapping.payloads import Mapper
from dlt_sinks._engine.rules.writes import NO_EXCEPTIONS, FieldChoice
from dlt_sinks._ledger.formats import FieldDigest, SyncHash, read_fields, spell_fields
from dlt_sinks._ledger.stored import value_digest
from dlt_sinks.errors import Rejected
from dlt_sinks.fields import field_digest
from dlt_sinks.model import Column, Row

NEVER_WRITTEN = SyncHash(fields=spell_fields({}))
"""The hash of a record that people made, and in which this sync has not yet written any field."""


class Cell(NamedTuple):
    """One entry of a payload."""

    id: str
    column: Column
    value: Any
    before: str
    """The digest of the value that its field was last given."""
    digest: str
    """The digest of `value`."""

    def is_chosen(self, choice: FieldChoice = NO_EXCEPTIONS) -> bool:
        """Return whether the cell has changed, unless the `choice` decides otherwise."""
        if self.id in choice.spared:
            return False
        return self.id in choice.forced or self.before != self.digest


def cells(mapper: Mapper, payload: Mapping[str, Any], before: SyncHash) -> Iterator[Cell]:
    """Yield a payload's entries that have a column. `before` is the hash of the record."""
    digests, columns = read_fields(before.fields), mapper.columns_by_id
    for id_, value in payload.items():
        if id_ in columns:
            last = digests.get(field_digest(id_)) if digests else None
            yield Cell(id_, columns[id_], value, last.value if last else "", value_digest(value))


def with_digests(mapper: Mapper, sync_hash: SyncHash, digests: Mapping[str, str]) -> SyncHash:
    """Return `sync_hash` with the digests of some fields replaced. `digests` is by field id."""
    if not sync_hash.fields and digests:  # as for each create
        names = mapper.names_in_hash
        text = "".join([f"{names[id_]}{digest}." for id_, digest in digests.items()])
        return sync_hash._replace(fields=text)
    columns, fields = mapper.columns_by_id, read_fields(sync_hash.fields)
    for id_, digest in digests.items():
        fields[field_digest(id_)] = FieldDigest(field_digest(columns[id_].field), digest)
    return sync_hash._replace(fields=spell_fields(fields))


def digests_of(mapper: Mapper, sync_hash: SyncHash, column: Column) -> dict[str, str]:
    """Return, by field id, the digests that `sync_hash` has for the fields of one column."""
    fields, none = read_fields(sync_hash.fields), FieldDigest("")
    return {id_: fields.get(field_digest(id_), none).value for id_ in mapper.ids_of(column.name)}


def changed_ids(mapper: Mapper, before: SyncHash, after: SyncHash) -> list[str]:
    """Return the entries of a payload to which two hashes give different digests."""
    old, new, none = read_fields(before.fields), read_fields(after.fields), FieldDigest("")
    names = ((id_, field_digest(id_)) for id_ in mapper.columns_by_id)
    return [id_ for id_, name in names if old.get(name, none).value != new.get(name, none).value]


def holds_digest(mapper: Mapper, held: Row, id_: str, sync_hash: SyncHash) -> bool:
    """Return whether the field `id_` in `held` has the value that `sync_hash` says was sent."""
    column = mapper.columns_by_id[id_]
    with suppress(Rejected):
        cell = mapper.patch({column.name: held.get(column.field)}).get(id_)
        return value_digest(cell) == digests_of(mapper, sync_hash, column)[id_]
    return False


def is_never_written(sync_hash: SyncHash) -> bool:
    return sync_hash.fields == NEVER_WRITTEN.fields
