"""Copy a record before it is deleted, and refill a new one from that copy."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from dlt_sinks import Change
from dlt_sinks_airtable import reads
from dlt_sinks_airtable.api import Api
from dlt_sinks_airtable.errors import Unreachable
from dlt_sinks_airtable.fields import ATTACHMENTS, COLLABORATORS, LINK, Field
from dlt_sinks_airtable.target import Payload, Target


def read(api: Api, target: Target, ids: Sequence[str]) -> dict[str, Payload]:
    """Return, by id, the cells that can be written of each of these records that exists."""
    found = {
        one["id"]: one for one in reads.list_records(api, target.address, reads.with_ids(ids), ())
    }
    for id_ in set(ids) - found.keys():  # a listing may lag
        with suppress(Unreachable):
            found[id_] = api.record(target.address, id_)
    fields = _backed_up_fields(target)
    return {
        id_: {
            ref: _as_written(cell, fields[ref])
            for ref, cell in one["fields"].items()
            if ref in fields
        }
        for id_, one in found.items()
    }


def restorable(api: Api, target: Target, changes: Iterable[Change]) -> dict[Change, Payload]:
    """Return the changes' backups, without the fields and the linked records that are gone."""
    fields = _backed_up_fields(target)
    backups = {
        change: {ref: cell for ref, cell in change.backup.items() if ref in fields}
        for change in changes
        if change.backup
    }
    for ref in {ref for cells in backups.values() for ref in cells if fields[ref].type == LINK}:
        linking = [cells for cells in backups.values() if isinstance(cells.get(ref), list)]
        address = target.linked_address(fields[ref])
        gone = reads.missing_ids(api, address, {id_ for cells in linking for id_ in cells[ref]})
        for cells in linking:
            cells[ref] = [id_ for id_ in cells[ref] if id_ not in gone]
    return backups


def _backed_up_fields(target: Target) -> dict[str, Field]:
    """Return the fields that a backup holds, by id.

    Attachments that a column fills are left out: the row has their addresses, and those that
    Airtable serves expire.
    """
    ours = (field for field in target.by_field.values() if field.type != ATTACHMENTS)
    return {field.ref: field for field in [*ours, target.label, *target.unmapped.values()] if field}


def _as_written(cell: Any, field: Field) -> Any:
    if field.type == ATTACHMENTS:
        return [{"url": file["url"], "filename": file["filename"]} for file in cell]
    if field.type in COLLABORATORS:
        return [{"id": one["id"]} for one in cell] if isinstance(cell, list) else {"id": cell["id"]}
    return cell
