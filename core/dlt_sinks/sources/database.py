"""A database's table or query, through SQLAlchemy."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from dlt.sources import DltResource

from dlt_sinks.errors import ConfigError
from dlt_sinks.sources import resources
from dlt_sinks.sources.connections import Database
from dlt_sinks.sources.model import Choices, Part, column_names, pick
from dlt_sinks.sources.table import TypedTable


def open_database(
    source: str,
    table: str | None,
    query: str | None,
    cursor: str | None,
    choices: Choices,
    repeat_last: bool | None,
) -> DltResource:
    database = Database(source)
    if choices.sheet is not None:
        raise ConfigError(f"{database.label}: --sheet is for a workbook. Use --table.")
    statement: sa.Executable
    if query is not None:
        fix = "Check --query, which must be one SELECT."
        # Escaped, a colon names no parameter. The last line may be a comment.
        statement = sa.text(query.strip().rstrip("; \t\n").replace(":", r"\:") + "\n")
    else:
        fix = "Check --table, or select and cast its columns with --query."
        with database.connect(fix) as link:
            found = _reflect(link, table, database)
        table = found.fullname
        choices = replace(choices, key=choices.key or found.primary_key.columns.keys())
        statement = sa.select(found).order_by(*found.primary_key)

    def read(statement: sa.Executable) -> TypedTable:
        with database.connect(fix) as link:
            return TypedTable(database.label, [_part(link, statement, database.label)], choices)

    if cursor is None:
        return resources.whole(table or "query", read(statement))

    if isinstance(statement, sa.TextClause):
        every = sa.select(sa.text("*")).select_from(statement.columns().subquery("source"))
    else:
        every = sa.select(found).order_by(*found.primary_key)
    empty = read(every.where(sa.false()))
    name = pick(cursor, empty.rules, "--cursor", database.label)
    column: sa.ColumnClause[Any] = sa.column(sa.quoted_name(name, None))

    def since(start: Any) -> TypedTable:
        if start is None:
            return read(every)
        if isinstance(start, datetime):
            # Databases compare times in the session's zone, or as text. dlt drops the surplus.
            start = start.replace(tzinfo=None) - timedelta(days=1)
        return read(every.where(sa.or_(column >= sa.literal(start), column.is_(None))))

    repeats = bool(empty.key) if repeat_last is None else repeat_last
    columns = list(empty.rules)
    return resources.incremental(table or "query", empty.key, name, columns, since, repeats)


def _reflect(link: sa.Connection, wanted: str | None, database: Database) -> sa.Table:
    inspector = sa.inspect(link)
    schema = None
    if wanted and wanted.partition(".")[0] in inspector.get_schema_names() and "." in wanted:
        schema, _, wanted = wanted.partition(".")
    names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    if wanted is None:
        tables = ", ".join(sorted(names)) or "none"
        raise ConfigError(f"{database.label}: pass --table or --query. Its tables: {tables}.")
    if not inspector.has_table(wanted, schema) or database.is_sqlite:
        wanted = pick(wanted, names, "--table", database.label, "table")
    table = sa.Table(wanted, sa.MetaData(), schema=schema, autoload_with=link, resolve_fks=False)
    for column in table.columns if database.is_sqlite else ():
        # SQLite enforces no type. SQLAlchemy would round a decimal, and take "false" for true.
        if isinstance(column.type, sa.Boolean):
            column.type = _LooseBoolean()
        elif isinstance(column.type, sa.Numeric | sa.Float):
            column.type = sa.types.NullType()
    return table


class _LooseBoolean(sa.TypeDecorator[Any]):
    impl = sa.Integer
    cache_ok = True

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return bool(value) if value in (0, 1) else value


def _part(link: sa.Connection, statement: sa.Executable, label: str) -> Part:
    result = link.execute(statement, execution_options={"yield_per": 1000})
    names = column_names(result.keys(), label)
    rows = (dict(zip(names, map(_portable, row), strict=True)) for row in result)
    return Part(label, "row", names, enumerate(rows, 1))


def _portable(value: Any) -> Any:
    return bytes(value) if isinstance(value, memoryview | bytearray) else value
