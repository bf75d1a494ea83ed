"""Load services from dlt as safely as a database: every row once, only changes written."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dlt_sinks.drift import Drift, Verification
from dlt_sinks.errors import (
    ConfigError,
    Fatal,
    LoadDiscarded,
    Rejected,
    Retry,
    RowsRejected,
    SinkError,
    Uncertain,
)
from dlt_sinks.hooks import hookimpl
from dlt_sinks.model import (
    Batch,
    Change,
    Column,
    ColumnBatch,
    Description,
    History,
    Record,
    Requests,
    Row,
    Table,
    Work,
)
from dlt_sinks.partitions import Partition
from dlt_sinks.plans import Plan, Sample, TablePlan
from dlt_sinks.reports import RejectedRow, Report, TableReport

if TYPE_CHECKING:
    from dlt_sinks.destination import drop_quarantine, fanout, plan, replay, report, sink, verify

__all__ = [
    "Batch",
    "Change",
    "Column",
    "ColumnBatch",
    "ConfigError",
    "Description",
    "Drift",
    "Fatal",
    "History",
    "LoadDiscarded",
    "Partition",
    "Plan",
    "Record",
    "Rejected",
    "RejectedRow",
    "Report",
    "Requests",
    "Retry",
    "Row",
    "RowsRejected",
    "Sample",
    "SinkError",
    "Table",
    "TablePlan",
    "TableReport",
    "Uncertain",
    "Verification",
    "Work",
    "drop_quarantine",
    "fanout",
    "hookimpl",
    "plan",
    "replay",
    "report",
    "sink",
    "verify",
]


def __getattr__(name: str) -> Any:
    # dlt imports this package while it is itself starting, so what needs dlt loads on first use.
    if name in __all__:
        return getattr(import_module("dlt_sinks.destination"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
