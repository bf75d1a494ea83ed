"""Find the Airtable table for a dlt table, and make it or its missing fields."""

import re
from collections.abc import Mapping

from dlt_sinks import ConfigError, Fatal, Table, Uncertain
from dlt_sinks.fields import SYNC_KEY
from dlt_sinks.values import similar_names
from dlt_sinks_airtable import reads
from dlt_sinks_airtable.api import Api, Json
from dlt_sinks_airtable.errors import Refused, Unreachable, grant_advice
from dlt_sinks_airtable.fields import folded
from dlt_sinks_airtable.layout import plan
from dlt_sinks_airtable.target import Target


def locate(api: Api, table: Table, last_address: str | None) -> Target:
    if (base := _id_in(table.options.base, "app")) is None:
        raise ConfigError(
            "option 'base' holds no base id. Open the base in a browser and pass its address, "
            "or the part of it that starts with 'app'."
        )
    target = _choose_target(table, base, schemas := _read_schemas(api, base), last_address, {})
    if not (target.id or last_address or table.options.table):
        last_address = _find_renamed_table(api, table, base, schemas)
        target = _choose_target(table, base, schemas, last_address, {})
    renamed = reads.find_renamed(api, target)
    return _choose_target(table, base, schemas, last_address, renamed) if renamed else target


def provision(api: Api, target: Target) -> Target:
    if not target.missing:
        return target
    # Read afresh: another table of this load may have made the table or its fields since.
    table, base, schemas = target.table, target.base, _read_schemas(api, target.base)
    target = _choose_target(table, base, schemas, target.address, target.renamed)
    path = f"meta/bases/{base}/tables"
    if target.id is None:
        body = {"name": target.name, "fields": [field.definition for field in target.missing]}
        return plan(table, base, target.name, _create(api, path, body, "table"), {})
    found = next(schema for schema in schemas if schema["id"] == target.id)
    for field in target.missing:
        found["fields"].append(
            _create(api, f"{path}/{target.id}/fields", field.definition, "field")
        )
    return plan(table, base, target.name, found, target.renamed)


def _find_renamed_table(api: Api, table: Table, base: str, schemas: list[Json]) -> str | None:
    """Return the address of a table that has records of this table and stream."""
    marked = reads.starts_with(SYNC_KEY, table.marker_prefix)
    for schema in schemas:
        if any(field["name"] == SYNC_KEY for field in schema["fields"]):
            address = f"{base}/{schema['id']}"
            if next(reads.list_records(api, address, marked, ()), None):
                return address
    return None


def _id_in(text: str, kind: str) -> str | None:
    """Return the id with the prefix `kind`, such as "app", from a bare id or from a link."""
    match = re.search(rf"(?:^|/)({kind}[A-Za-z0-9]{{14}})(?:$|[/?#])", text.strip())
    return match[1] if match else None


def _read_schemas(api: Api, base: str) -> list[Json]:
    try:
        return list(api.read(f"meta/bases/{base}/tables")["tables"])
    except Refused as error:
        raise ConfigError(
            f"the base {base} does not exist, or the token may not read it. Check `base`. "
            + grant_advice("schema.bases:read")
        ) from error


def _choose_target(
    table: Table,
    base: str,
    schemas: list[Json],
    last_address: str | None,
    renamed: Mapping[str, str],
) -> Target:
    wanted = (table.options.table or "").strip()
    name = wanted or table.name
    by_name = {schema["name"]: schema for schema in schemas}
    names = [n for n in by_name if folded(n) == folded(name)] or similar_names(name, by_name)
    named = [by_name[one] for one in names]
    if not named and (id_ := _id_in(wanted, "tbl")):
        named = [schema for schema in schemas if schema["id"] == id_]
        if not named:
            raise ConfigError(
                f"the base has no table {id_}. Set `table` to one of: {', '.join(by_name)}."
            )
    # Follow a renamed table, but not against `table`: a new name there asks for another one.
    pool = named if named or wanted else schemas
    named = [schema for schema in pool if f"{base}/{schema['id']}" == last_address] or named
    if len(named) > 1:
        raise ConfigError(
            f"{name!r} could mean the table {' or '.join(map(repr, names))}. Set `table` to one."
        )
    if named:
        return plan(table, base, named[0]["name"], named[0], renamed)
    return plan(table, base, name, None, {})


def _create(api: Api, path: str, body: Json, kind: str) -> Json:
    what = f"the {kind} {body['name']!r}"
    try:
        return api.write("POST", path, body)
    except Unreachable as error:
        raise Fatal(
            f"the token may not create {what}. {grant_advice('schema.bases:write')} "
            f"Or create the {kind} yourself."
        ) from error
    except Refused as error:
        if error.code.startswith("DUPLICATE"):  # made since we looked, so the core looks again
            raise Uncertain(f"the name of {what} is empty or taken") from error
        raise Fatal(
            f"Airtable would not create {what} ({error}). Create it yourself, or choose other "
            "names with `table` and `fields`."
        ) from error
