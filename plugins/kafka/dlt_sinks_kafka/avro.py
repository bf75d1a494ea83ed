"""A table's Avro schema, and its records. Pure."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import Any

import fastavro
import pyarrow as pa

from dlt_sinks import Column, ConfigError, Rejected, Row, Table
from dlt_sinks.columnar import parse_json, python_values
from dlt_sinks.convert import shown
from dlt_sinks.values import as_json
from dlt_sinks_kafka import fields

KIND = "AVRO"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TYPES: dict[str, Any] = {
    "text": "string",
    "bigint": "long",
    "double": "double",
    "bool": "boolean",
    "binary": "bytes",
    "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
    "date": {"type": "int", "logicalType": "date"},
    "time": {"type": "long", "logicalType": "time-micros"},
}
_SOURCE = {"connector": "string", "name": "string", "table": "string", "ts_ms": "long"}


def describe(table: Table, latest: Any) -> tuple[dict[str, Any], tuple[Column, ...]]:
    """Return the schema that follows the registry's `latest`, and the columns in its types.

    Every field may be null and defaults to it, so that adding one is always compatible.
    """
    for column in table.columns:
        if not _NAME.fullmatch(column.field):
            raise ConfigError(
                f"{column.field!r} cannot be an Avro field's name. Rename it with `fields`, or "
                "set naming_convention='snake_case'."
            )
    name = re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", table.name)
    registered = _registered(latest, name)
    for column in table.columns:
        if column.type == "json" and registered.get(column.field, column).type == "text":
            del registered[column.field]  # both are strings
    columns = tuple(map(_with_digits, fields.resolve_types(table, registered)))
    row = _record(name, [_optional(c.field, _type(c)) for c in columns if c.type])
    if not table.options.envelope:
        return row, columns
    source = _record(f"{name}_source", [{"name": n, "type": t} for n, t in _SOURCE.items()])
    members = [
        _optional("before", row),
        _optional("after", f"dlt_sinks.{name}"),
        {"name": "source", "type": source},
        {"name": "op", "type": "string"},
        _optional("ts_ms", "long"),
    ]
    return _record(f"{name}_envelope", members), columns


def records(
    rows: Mapping[str, pa.Array], columns: Sequence[Column], refused: fields.Refused
) -> list[Row]:
    """Return the rows with each value in its field's type."""
    values = [
        python_values(rows[column.field])
        if column.type != "json" and fields.is_native(rows[column.field], column)
        else fields.convert_each(rows[column.field], column, _value, refused)
        for column in columns
    ]
    names = [column.field for column in columns]
    return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]


def encoder(schema: dict[str, Any], header: bytes) -> Callable[[Row], bytes]:
    parsed = fastavro.parse_schema(schema)

    def encode(record: Row) -> bytes:
        body = BytesIO()
        try:
            fastavro.schemaless_writer(body, parsed, record)
        except (ValueError, TypeError, OverflowError) as error:
            raise Rejected(f"it does not fit the Avro schema ({str(error)[:200]})") from error
        return header + body.getvalue()

    return encode


def decode(body: bytes, schema: Any) -> Any:
    """Return what was written with this schema, or `None` if the bytes do not fit it."""
    with suppress(Exception):  # fastavro has no class of its own for that
        return fastavro.schemaless_reader(BytesIO(body), schema)


def restore_row(record: Row, columns: Sequence[Column]) -> Row:
    """Return a decoded record as its row, by parsing the JSON columns that `records` made text."""
    for column in columns:
        if column.type == "json":
            with suppress(KeyError, TypeError, ValueError, RecursionError):
                record[column.field] = parse_json(record[column.field])
    return record


def _registered(schema: Any, name: str) -> dict[str, Column]:
    """Return the fields of this table's record in a schema, if their types are ones we write."""
    found = {}
    with suppress(LookupError, TypeError, AttributeError):
        if schema["name"].rpartition(".")[2] == f"{name}_envelope":
            schema = schema["fields"][0]["type"][1]
        for member in schema["fields"] if schema["name"].rpartition(".")[2] == name else ():
            field, kind = member["name"], member["type"][-1]
            if isinstance(kind, dict) and kind.get("logicalType") == "decimal":
                found[field] = Column(field, field, "decimal", kind["precision"], kind.get("scale"))
            elif ours := [dlt_type for dlt_type, one in _TYPES.items() if one == kind]:
                found[field] = Column(field, field, ours[0])
    return found


def _record(name: str, members: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "record", "namespace": "dlt_sinks", "name": name, "fields": members}


def _optional(name: str, kind: Any) -> dict[str, Any]:
    return {"name": name, "type": ["null", kind], "default": None}


def _with_digits(column: Column) -> Column:
    if column.type not in fields.DECIMALS or column.precision:
        return column
    precision, scale = (78, 0) if column.type == "wei" else (38, 9)
    return replace(column, precision=precision, scale=scale)


def _type(column: Column) -> Any:
    if column.type not in fields.DECIMALS:
        return _TYPES.get(column.type or "", "string")
    digits = {"precision": column.precision, "scale": column.scale or 0}
    return {"type": "bytes", "logicalType": "decimal", **digits}


def _value(value: Any, column: Column) -> Any:
    if column.type == "json":
        return as_json(value)
    result = fields.convert_value(value, column)
    if column.type in fields.DECIMALS:
        precision, scale = column.precision or 0, column.scale or 0
        whole, _, fraction = f"{result.copy_abs():f}".lstrip("0").partition(".")
        if len(fraction) > scale or len(whole) > precision - scale:
            raise Rejected(
                f"{shown(result)} does not fit {precision} digits with {scale} after the point. "
                "Give the column a precision and scale in dlt. A field keeps its scale, so for "
                "another, also give the column a new name with `fields`"
            )
    return result
