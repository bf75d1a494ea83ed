"""Hand typed rows to dlt so that it changes none of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dlt
from dlt.sources import DltResource

from dlt_sinks.sources.table import TypedTable


def whole(name: str, table: TypedTable) -> DltResource:
    def rows() -> Iterator[Any]:
        yield dlt.mark.materialize_table_schema()  # or an empty table would replace nothing
        yield from table

    return _resource(rows, name, table.key, _hints(table))


def incremental(
    name: str,
    key: Sequence[str],
    cursor: str,
    columns: Sequence[str],
    since: Callable[[Any], TypedTable],
    repeat_last: bool,
) -> DltResource:
    """Rows from the cursor's last value on. That value is known only once the pipeline runs."""
    quoted = cursor.replace("\\", "\\\\").replace("'", "\\'")
    position: Any = dlt.sources.incremental(
        f"'{quoted}'",  # a JSONPath, in which even a plain name may be a keyword
        # At the last value dlt drops each row that it has ever seen there, so also one that
        # changed back. With a key, the sink knows better what is unchanged.
        primary_key=() if repeat_last else list(columns),
        on_cursor_value_missing="include",
    )

    def rows(position: dlt.sources.incremental[Any] = position) -> Iterator[Any]:
        table = since(position.start_value)
        hints = dlt.mark.make_hints(columns=_hints(table))
        yield dlt.mark.with_hints(dlt.mark.materialize_table_schema(), hints)
        yield from table

    return _resource(rows, name, key, {column: {"nullable": True} for column in columns})


def _resource(rows: Any, name: str, key: Sequence[str], columns: Any) -> DltResource:
    name = re.sub(r'[./\\:?*"<>|\x00-\x1f]+', "_", name.strip())  # dlt names files after it
    resource: DltResource = dlt.resource(
        rows, name=name, primary_key=list(key), columns=columns, max_table_nesting=0
    )
    return resource


def _hints(table: TypedTable) -> Any:
    """A stated type stops dlt's own guesses, and overrides the type from an earlier run.

    Keys are nullable too, so that a row without one is quarantined and the others go on.
    """
    return {
        name: {"nullable": True} | ({"data_type": rule.type} if rule.type else {})
        for name, rule in table.rules.items()
    }
