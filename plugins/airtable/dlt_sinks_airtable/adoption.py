"""Find the records that people made for rows that we are about to create."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from pyairtable.formulas import field_name, quoted

from dlt_sinks import Change
from dlt_sinks.values import as_text
from dlt_sinks_airtable import reads
from dlt_sinks_airtable.api import Api, Json
from dlt_sinks_airtable.fields import PLAIN_TEXT, Field
from dlt_sinks_airtable.readback import comparable
from dlt_sinks_airtable.target import Payload, Target

Key = tuple[Any, ...]


def match(api: Api, target: Target, changes: Sequence[Change]) -> Iterator[tuple[Change, str]]:
    fields = key_fields(target)
    if not fields or not all(field.id for field in fields):
        return
    keys = {c: _key(target.label_cell(c.key) | c.payload, fields) for c in changes}
    if not (keys := {change: key for change, key in keys.items() if None not in key}):
        return
    # Compared here, because a formula may ignore letter case.
    ids = defaultdict(list)
    for found in _candidates(api, target, fields, list(keys.values())):
        ids[_key(found["fields"], fields)].append(found["id"])
    for change, key in keys.items():
        for id_ in ids[key]:
            # A record that another table has just adopted may still be listed as unmarked.
            if api.offered.setdefault(id_, target.table.name) == target.table.name:
                yield change, id_


def key_fields(target: Target) -> list[Field]:
    """The fields that show a row's key. None do if the key is not sent, and there is no label."""
    names = [column.field for column in target.table.columns if column.name in target.table.key]
    fields = [target.by_field[name] for name in names if name in target.by_field]
    if len(fields) == len(target.table.key):
        return fields
    return [target.label] if target.label else []


def _key(cells: Payload, fields: list[Field]) -> Key:
    return tuple(comparable(cells.get(field.ref), field) for field in fields)


def _candidates(api: Api, target: Target, fields: list[Field], keys: list[Key]) -> Iterable[Json]:
    """At least those unmarked records that have one of these keys."""
    tests = [f"LEN({field_name(f.name)}&'')>0" for f in fields if _is_nameable(f)]
    if target.sync_key.id:
        tests.append(f"{field_name(target.sync_key.name)}=''")

    def unmarked(*more: str) -> Iterator[Json]:
        formula = f"AND({','.join(['TRUE()', *tests, *more])})"
        return reads.listing(api, target.address, formula, fields)

    def first(count: int | None) -> list[Json]:
        if count not in target.unmarked:
            target.unmarked[count] = list(islice(unmarked(), count))
        return target.unmarked[count]

    # Most tables have few such records or none, and then one request serves the whole run.
    if len(first(reads.PAGE_SIZE)) < reads.PAGE_SIZE:
        return first(reads.PAGE_SIZE)
    narrowest = max(map(_equals, fields, zip(*keys, strict=True)), key=len)
    return unmarked(reads.any_of(narrowest)) if narrowest else first(None)


def _equals(field: Field, values: Sequence[Any]) -> list[str]:
    """A test for each value, or none at all if a formula cannot be trusted with them."""
    name, distinct = field_name(field.name), sorted(set(values))
    if not _is_nameable(field):
        return []
    if field.type == "number":
        return [f"{name}={as_text(value)}" for value in distinct]
    if field.type in PLAIN_TEXT and all(value.isprintable() for value in distinct):
        return [f"TRIM({name})={quoted(value)}" for value in distinct]
    return []


def _is_nameable(field: Field) -> bool:
    """Airtable has no sure way to escape these in a field's name."""
    return not set(field.name) & set("{}\\")
