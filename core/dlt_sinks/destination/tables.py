"""Read dlt's hints, and say what a package asks of each table."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any

import dlt
from dlt.common.schema import Schema

from dlt_sinks.changes.model import Rules
from dlt_sinks.destination.columns import Layout
from dlt_sinks.destination.rows import Files, read_table
from dlt_sinks.sync import Batches, TableLoad

_SQL_HINTS = {
    "x-merge-source-filter": "source_filter",
    "x-merge-destination-scope": "destination_scope",
}


def package_tables(pipeline: dlt.Pipeline, schema: Schema, load_id: str) -> list[TableLoad]:
    """The tables that the package has files for, or empties."""
    files = defaultdict(list)
    jobs = pipeline.get_load_package_info(load_id).jobs["completed_jobs"]
    # Any order will do if it is the same on resuming: a keyless row is known by its position.
    for job in sorted(jobs, key=lambda job: job.job_file_info.file_id):
        files[job.job_file_info.table_name].append(job.file_path)
    state: Any = dlt.current.load_package_state()["state"]
    refreshed = state.get("truncated_tables", []) + state.get("dropped_tables", [])
    emptied = {table["name"]: table for table in refreshed}
    tables: dict[str, Any] = {**emptied, **schema.tables}
    with_cursor = _resources_with_cursor(pipeline, schema)
    loads = []
    for name in _root_names(schema, tables):
        if name in files or name in emptied:
            layout = Layout(schema, name, tables[name], before=emptied.get(name))
            cursor = tables[name].get("resource") in with_cursor
            loads.append(_table_load(layout, load_id, files, name in emptied, cursor))
    return loads


def idle_tables(pipeline: dlt.Pipeline, load_id: str, but: Collection[str]) -> list[TableLoad]:
    """The pipeline's other tables, with no rows."""
    loads = {}
    for schema in (pipeline.schemas[name] for name in pipeline.schema_names):
        for name in _root_names(schema, schema.tables):
            if name not in but:
                loads[name] = _table_load(Layout(schema, name, schema.tables[name]), load_id, {})
    return list(loads.values())


def _resources_with_cursor(pipeline: dlt.Pipeline, schema: Schema) -> set[str]:
    """A cursor on a nested value leaves no hint on any column, only this state."""
    resources = pipeline.state.get("sources", {}).get(schema.name, {}).get("resources", {})
    return {name for name, state in resources.items() if state.get("incremental")}


def _root_names(schema: Schema, tables: dict[str, Any]) -> list[str]:
    own = schema.dlt_table_names()
    return [name for name, table in tables.items() if name not in own and not table.get("parent")]


def _table_load(
    layout: Layout, load_id: str, files: Files, refresh: bool = False, cursor: bool = False
) -> TableLoad:
    table = layout.table
    rows = partial(read_table, layout, files) if layout.name in files else None
    disposition: Any = table.get("write_disposition") or "append"
    merges = disposition == "merge"
    strategy: Any = table.get("x-merge-strategy", "delete-insert") if merges else disposition
    sort = layout.hinted("dedup_sort") if merges else []
    return TableLoad(
        name=layout.name,
        disposition=disposition,
        columns={name: layout.column(name) for name in layout.types},
        primary_key=tuple(layout.hinted("primary_key")),
        rules=Rules(
            load_id=load_id,
            strategy=strategy,
            mirror=refresh or (rows is not None and strategy in ("replace", "cdc")),
            has_cursor=cursor or bool(layout.hinted("incremental")),
            hard_delete=next(iter(layout.hinted("hard_delete")), None) if merges else None,
            dedup_sort=next(iter(sort), None),
            descending=bool(sort) and table["columns"][sort[0]]["dedup_sort"] == "desc",
        ),
        rows=rows,
        batches=partial(_batches, layout, files),
        refusal=_refusal(layout, strategy) if merges and rows else None,
    )


def _batches(layout: Layout, files: Files) -> Batches:
    from dlt_sinks.destination.batches import BatchReader  # it needs pyarrow

    return BatchReader(layout, files)


def _refusal(layout: Layout, strategy: str) -> str | None:
    if strategy == "scd2":
        return "the merge strategy 'scd2' is not supported. Use delete-insert or upsert."
    if columns := layout.hinted("merge_key"):
        return f"`merge_key` ({', '.join(columns)}) is not supported. Merge on a primary_key alone."
    for hint, name in _SQL_HINTS.items():
        if layout.table.get(hint):
            return f"`{name}` is SQL, which a sink cannot run. Filter the resource with add_filter."
    return None
