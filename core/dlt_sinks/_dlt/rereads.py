"""Find the resources to read again from the start, because a key, mode or column changed.

Edits of options and queries are known before the extract, and `state.py` handles those. A new key,
mode or column shows only in a resource's hints, or in its rows.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dlt.extract import DltResource, DltSource

from dlt_sinks._definition.edits import Edit
from dlt_sinks._definition.model import Definition
from dlt_sinks._dlt import compat
from dlt_sinks._engine.model import Setup
from dlt_sinks.model import source_columns
from dlt_sinks.values import similar_names


def has_new_shape(sinks: Iterable[Setup], table: str, was: Any, now: Any) -> bool:
    """Return whether a table's key, mode or columns changed so that a sink needs all rows again.

    `was` and `now` are dlt's hints for the table, before and after.
    """
    return any(
        Edit(_shape(setup, table, was, False), _shape(setup, table, now, True)).rereads
        for setup in sinks
        if was and now and setup.settings.takes(table)
    )


def reshaped_resources(
    sinks: Iterable[Setup], source: DltSource, was: Mapping[str, Any], now: Mapping[str, Any]
) -> Iterator[DltResource]:
    """Yield the resources with a table that must be read again, as `has_new_shape` decides.

    `was` and `now` have dlt's earlier and current hints, by table name.
    """
    for resource in source.resources.selected.values():
        tables = (name for name, hints in now.items() if hints.get("resource") == resource.name)
        is_reshaped = (has_new_shape(sinks, name, was.get(name), now[name]) for name in tables)
        if any(is_reshaped):
            yield resource


def hinted_tables(source: DltSource) -> dict[str, Any]:
    """Return the hints that a source's resources give for their tables, before any row is read."""
    naming, tables = source.schema.naming, {}
    for resource in source.resources.selected.values():
        if compat.has_static_hints(resource):
            hints = resource.compute_table_schema()
            columns = hints.get("columns", {}).items()
            tables[naming.normalize_table_identifier(hints["name"] or resource.name)] = {
                **hints,
                "resource": resource.name,
                "columns": {naming.normalize_identifier(name): one for name, one in columns},
            }
    return tables


def _shape(setup: Setup, table: str, hints: Any, is_new: bool) -> Definition:
    """Return a `Definition` with only a table's key, mode and sent columns, from dlt's `hints`.

    If new hints (`is_new`) have no key, the key counts as unknown, since dlt keeps the earlier one.
    """
    columns, options = hints.get("columns", {}), setup.settings.for_table(table).shared
    own = source_columns(name for name, one in columns.items() if not one.get("variant"))
    key = sorted(name for name in own if columns[name].get("primary_key"))
    return Definition(
        key=key or (None if is_new else []),
        mode=hints.get("write_disposition"),
        columns=[name for name in own if not options.fields or similar_names(name, options.fields)],
    )
