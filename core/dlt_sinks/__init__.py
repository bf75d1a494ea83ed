"""Load services from dlt as safely as a database: every row once, only changes written."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dlt_sinks.drift import Drift, Verification
from dlt_sinks.errors import (
    Busy,
    ConfigError,
    Fatal,
    LoadDiscarded,
    Outage,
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
    from dlt_sinks.destination import (
        Check,
        FailedRow,
        RunFailed,
        Status,
        attach,
        check,
        drop_quarantine,
        failed,
        fanout,
        plan,
        replay,
        report,
        run_until_done,
        sink,
        status,
        verify,
    )
    from dlt_sinks.exports import export_failed
    from dlt_sinks.ledger import copy_ledger
    from dlt_sinks.running import run

__all__ = [
    "Batch",
    "Busy",
    "Change",
    "Check",
    "Column",
    "ColumnBatch",
    "ConfigError",
    "Description",
    "Drift",
    "FailedRow",
    "Fatal",
    "History",
    "LoadDiscarded",
    "Outage",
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
    "RunFailed",
    "Sample",
    "SinkError",
    "Status",
    "Table",
    "TablePlan",
    "TableReport",
    "Uncertain",
    "Verification",
    "Work",
    "attach",
    "check",
    "copy_ledger",
    "drop_quarantine",
    "export_failed",
    "failed",
    "fanout",
    "hookimpl",
    "plan",
    "replay",
    "report",
    "run",
    "run_until_done",
    "sink",
    "status",
    "verify",
]

_HOMES = {"copy_ledger": "ledger", "export_failed": "exports", "run": "running"}


def __getattr__(name: str) -> Any:
    # dlt imports this package while it is itself starting, so what needs dlt loads on first use.
    if name in __all__:
        return getattr(import_module(f"dlt_sinks.{_HOMES.get(name, 'destination')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
