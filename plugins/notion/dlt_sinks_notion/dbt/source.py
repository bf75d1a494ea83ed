"""The dlt source, and the sink options that go with it."""

from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import dlt
from dlt.sources import DltResource, DltSource

from dlt_sinks import Row
from dlt_sinks_notion.dbt import artifacts, page
from dlt_sinks_notion.dbt.models import Model, models

_KEY = "Unique ID"
_LISTS = ("Tags", "Tests", "Depends on")
_LONGEST_SOURCE_NAME = 64  # dlt's limit

_MODELS = (
    *("Name", "Description", "Type", "Schema", "Materialization", "Tags", "Owner", "Depends on"),
    *("Package", "Project", _KEY, "Body"),
)
_COLUMNS = ("Name", "Model", "Data Type", "Description", "Tests", _KEY)


def dbt_catalog(
    path: str | PathLike[str], *, columns: bool = True, documented_only: bool = False
) -> DltSource:
    """Return a dlt source of the tables `Models` and `Columns`. Load it with `sink_options`."""
    found = artifacts.read(Path(path))

    def model_rows() -> Iterator[Row]:
        return (_model_row(model, found.project) for model in models(found, documented_only))

    def column_rows() -> Iterator[Row]:
        return (row for model in models(found, documented_only) for row in _column_rows(model))

    @dlt.source(name=f"dbt_{found.project}"[:_LONGEST_SOURCE_NAME])
    def catalog() -> Iterator[DltResource]:
        yield _replacing_resource("Models", _MODELS, model_rows)
        if columns:
            yield _replacing_resource("Columns", _COLUMNS, column_rows)

    return catalog()


def sink_options(catalog: DltSource) -> dict[str, Any]:
    """Return the options that load `catalog`, as in `sink("notion", **sink_options(catalog))`."""
    return {
        # The project's name is the same on every machine, and tells projects on one page apart.
        "stream": catalog.name,
        "only": list(catalog.selected_resources),
        "body": "Body",
        "links": {"Depends on": "Models", "Model": "Models"},
        "types": {
            **dict.fromkeys(("Type", "Materialization"), "select"),
            **dict.fromkeys(("Tags", "Tests"), "multi_select"),
        },
    }


def _replacing_resource(
    name: str, columns: tuple[str, ...], rows: Callable[[], Iterator[Row]]
) -> DltResource:
    # With hints, a column of nulls has its property too, and text that looks like a date is text.
    hints: Any = {
        column: {"data_type": "json" if column in _LISTS else "text"} for column in columns
    }

    @dlt.resource(name=name, write_disposition="replace", primary_key=_KEY, columns=hints)
    def table() -> Iterator[Any]:
        # On a new machine dlt would load no table without rows, and the old pages would stay.
        yield dlt.mark.materialize_table_schema()
        yield from rows()

    return table


def _model_row(model: Model, project: str) -> Row:
    return {
        "Name": model.name,
        "Description": model.description,
        "Type": model.type,
        "Schema": model.schema,
        "Materialization": model.materialization,
        # Notion allows no comma in an option, so this is the full-width one.
        "Tags": [tag.replace(",", "\uff0c") for tag in model.tags],
        "Owner": model.owner,
        "Depends on": model.linked,
        "Package": model.package,
        "Project": project,
        _KEY: model.id,
        "Body": page.body(model),
    }


def _column_rows(model: Model) -> Iterator[Row]:
    for key, column in model.columns.items():
        yield {
            "Name": column.name,
            "Model": model.id,
            "Data Type": column.type,
            "Description": column.description,
            "Tests": sorted(column.tests),
            _KEY: f"{model.id}/{key}",
        }
