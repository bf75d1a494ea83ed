"""Make dlt forget what earlier runs taught it about a resource.

It happens as the extract starts. That is after dlt has restored its state from the ledger, and in
a dry run's copy too, and a discarded load undoes it.
"""

from collections.abc import Callable
from typing import Any

import dlt
from dlt.extract.items_transform import ItemTransform
from dlt.sources import DltResource


def forget_cursor(rows: DltResource) -> None:
    """Not dlt's `refresh`, which acts as a replace."""
    name = rows.name
    _at_start(rows, lambda: dlt.current.resource_state(name).pop("incremental", None))


def forget_key(rows: DltResource, table: str) -> None:
    """dlt keeps a table's key until it is given another."""

    def forget() -> None:
        known: Any = dlt.current.source_schema().tables.get(table, {})
        for column in known.get("columns", {}).values():
            column.pop("primary_key", None)

    _at_start(rows, forget)


def _at_start(rows: DltResource, action: Callable[[], object]) -> None:
    rows.add_step(_AtStart(action), insert_at=1)  # ahead of the cursor's step, which reads state


class _AtStart(ItemTransform[Any, Any]):
    def __init__(self, action: Callable[[], object]) -> None:
        super().__init__(lambda item: item)
        self._action = action

    def bind(self, pipe: Any) -> "_AtStart":
        self._action()
        return self

    def __call__(self, item: Any, meta: Any = None) -> Any:
        return item
