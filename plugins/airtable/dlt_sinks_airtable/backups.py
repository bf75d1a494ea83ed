"""Back up a record before it is deleted, and fill a new record from it if its row returns."""

from collections.abc import Iterable, Sequence
from typing import Any

from dlt_sinks import Change
from dlt_sinks_airtable import keeping, reads
from dlt_sinks_airtable.api import Api
from dlt_sinks_airtable.fields import ATTACHMENTS, COLLABORATORS, LINK, Field
from dlt_sinks_airtable.target import Payload, Target


def read(api: Api, target: Target, ids: Sequence[str]) -> dict[str, Payload]:
    """Return the writable cells of each record in `ids` that still exists, by record id."""
    fields, backups = _backed_up_fields(target), {}
    for id_, record in reads.whole_records(api, target, ids).items():
        cells = record["fields"].items()
        backups[id_] = {ref: _as_written(cell, fields[ref]) for ref, cell in cells if ref in fields}
        api.must_stay[id_] = keeping.must_stay(target, record)
        if api.must_stay[id_]:
            backups[id_][keeping.KEPT_RECORD] = id_
    return backups


def restorable(api: Api, target: Target, changes: Iterable[Change]) -> dict[Change, Payload]:
    """Return each change's backup, less any fields and linked records deleted since."""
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

    Attachments are left out, because the addresses that Airtable gives for them expire. The row
    has the addresses of its own files, and a record with people's files is not deleted.
    """
    fields = filter(None, [*target.by_field.values(), target.label, *target.unmapped.values()])
    return {field.ref: field for field in fields if field.type != ATTACHMENTS}


def _as_written(cell: Any, field: Field) -> Any:
    if field.type in COLLABORATORS:
        return [{"id": one["id"]} for one in cell] if isinstance(cell, list) else {"id": cell["id"]}
    return cell
