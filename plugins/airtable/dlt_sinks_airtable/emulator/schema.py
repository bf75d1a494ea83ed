"""Create, rename and delete the emulator's tables and fields."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count
from typing import Any

from dlt_sinks.testing import JsonValue, LaggingStore, ShapeError
from dlt_sinks_airtable.emulator import field_types
from dlt_sinks_airtable.emulator.errors import invalid
from dlt_sinks_airtable.emulator.formula import compile_formula
from dlt_sinks_airtable.emulator.model import Base, Field, Link, Record, Table
from dlt_sinks_airtable.emulator.settings import Settings

MAX_FIELDS = 500
MAX_NAME = 255
MAX_DESCRIPTION = 20_000


def parse_field(config: JsonValue, *, in_app: bool = False) -> Field:
    config.only("name", "type", "options", "description")
    name, type = config["name"].string(most=MAX_NAME), config["type"].string()
    description = config.get("description", "").string(most=MAX_DESCRIPTION)
    given = config.get("options", {})
    if type in field_types.READ_ONLY:
        if not in_app:
            message = f"Invalid options for {name}: Creating {type} fields is not supported"
            raise invalid("UNSUPPORTED_FIELD_TYPE_FOR_CREATE", message)
        return Field(name, type, field_types.READ_ONLY[type] | given.members(), description)
    config["type"].choice(*field_types.WRITABLE)
    if in_app:
        given = JsonValue(field_types.APP_DEFAULTS.get(type, {}) | given.members(), given.path)
    try:
        return Field(name, type, field_types.parse_options(type, given), description)
    except ShapeError as error:
        message = f"Invalid options for {name}: {error}"
        raise invalid("INVALID_FIELD_TYPE_OPTIONS_FOR_CREATE", message) from None


def add_table(
    base: Base, name: str, fields: Sequence[Field], settings: Settings, description: str = ""
) -> Table:
    _check_table_name(name, base.tables)
    if not fields or fields[0].type not in field_types.PRIMARY:
        message = "The first field must be of a type that can be the primary field"
        raise invalid("INVALID_PRIMARY_FIELD_TYPE", message)
    table = Table(name, LaggingStore(lambda: settings.read_lag), description)
    add_fields(base, table, fields, settings)
    base.tables.append(table)
    return table


def add_fields(base: Base, table: Table, fields: Sequence[Field], settings: Settings) -> None:
    _check_names(field.name for field in (*table.fields, *fields))
    targets = {f: _link_target(base, f) for f in fields if f.type == "multipleRecordLinks"}
    growth = [table] * len(fields) + list(targets.values())
    if any(len(grown.fields) + growth.count(grown) > MAX_FIELDS for grown in set(growth)):
        raise invalid("LIMIT_CHECK_TOO_MANY_FIELDS", f"A table holds at most {MAX_FIELDS} fields")
    for field in fields:
        if field.type in field_types.READ_ONLY:
            field.compute = _computation(field, table, settings)
        table.fields.append(field)
    for field, target in targets.items():
        _add_mirror(table, field, target)


def rename_table(base: Base, table: Table, name: str) -> None:
    _check_table_name(name, [other for other in base.tables if other is not table])
    table.name = name


def rename_field(table: Table, field: Field, name: str) -> None:
    _check_names(name if other is field else other.name for other in table.fields)
    field.name = name


def delete_field(table: Table, field: Field) -> None:
    if field is table.primary:
        raise ValueError("The primary field cannot be deleted.")
    table.fields.remove(field)
    if field.link:
        field.link.table.fields.remove(field.link.mirror)


def _check_table_name(name: str, others: Iterable[Table]) -> None:
    if not name.strip() or name.lower() in {table.name.lower() for table in others}:
        raise invalid("DUPLICATE_TABLE_NAME", f'The table name "{name}" is empty or in use')


def _check_names(names: Iterable[str]) -> None:
    seen = {""}
    for name in names:
        if (folded := name.strip().lower()) in seen:
            message = f'The field name "{name}" is empty or in use'
            raise invalid("DUPLICATE_OR_EMPTY_FIELD_NAME", message)
        seen.add(folded)


def _link_target(base: Base, field: Field) -> Table:
    for table in base.tables:
        if table.id == field.options["linkedTableId"]:
            return table
    message = f"Invalid options for {field.name}: linkedTableId is not a table in this base"
    raise invalid("INVALID_FIELD_TYPE_OPTIONS_FOR_CREATE", message)


def _add_mirror(table: Table, field: Field, target: Table) -> None:
    stem = f"From field: {field.name}" if target is table else table.name
    taken = {other.name.lower() for other in target.fields}
    names = chain([stem], (f"{stem} {number}" for number in count(2)))
    name = next(name for name in names if name.lower() not in taken)
    options = field.options | {"linkedTableId": table.id, "inverseLinkFieldId": field.id}
    mirror = Field(name, field.type, options, link=Link(table, field))
    field.options["inverseLinkFieldId"] = mirror.id
    field.link = Link(target, mirror)
    target.fields.append(mirror)


def _computation(field: Field, table: Table, settings: Settings) -> Callable[[Record], Any]:
    match field.type:
        case "formula":
            return compile_formula(field.options["formula"], table, settings)
        case "autoNumber":
            return lambda record: float(record.number)
        case "createdTime":
            return lambda record: record.created
        case "lastModifiedTime":
            return lambda record: record.modified
    return lambda record: None
