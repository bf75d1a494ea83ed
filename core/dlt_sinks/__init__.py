"""Load services from dlt as safely as a database: every row once, only changes written."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dlt_sinks._dlt.factory import sink
    from dlt_sinks._fanout.factory import fanout
    from dlt_sinks._ledger import copy_ledger
    from dlt_sinks._operations.attach import attach
    from dlt_sinks._operations.baseline import baseline
    from dlt_sinks._operations.check import Check, check
    from dlt_sinks._operations.log import change_log, runs
    from dlt_sinks._operations.plan import plan
    from dlt_sinks._operations.quarantine import FailedRow, drop_quarantine, export_failed, failed
    from dlt_sinks._operations.read_back import read_back
    from dlt_sinks._operations.report import report
    from dlt_sinks._operations.run import RunFailed, discard_pending, run, run_until_done
    from dlt_sinks._operations.status import Status, status
    from dlt_sinks._operations.status_page import status_page
    from dlt_sinks._operations.streams import Ledger
    from dlt_sinks._operations.undo import undo
    from dlt_sinks._operations.verify import replay, verify
    from dlt_sinks._project.sync import SyncResult, SyncsFailed, sync
    from dlt_sinks.errors import (
        Busy,
        ConfigError,
        Fatal,
        Flood,
        LoadDiscarded,
        Outage,
        Rejected,
        Retry,
        RowsRejected,
        SendAgain,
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
        Locale,
        Record,
        Requests,
        Row,
        Table,
        Work,
    )
    from dlt_sinks.partitions import Partition
    from dlt_sinks.reports import (
        Drift,
        Left,
        LoggedChange,
        Overwrite,
        PastRun,
        Plan,
        RejectedRow,
        Report,
        Sample,
        TablePlan,
        TableReport,
        Undo,
        Verification,
    )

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
    "Flood",
    "History",
    "Ledger",
    "Left",
    "LoadDiscarded",
    "Locale",
    "LoggedChange",
    "Outage",
    "Overwrite",
    "Partition",
    "PastRun",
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
    "SendAgain",
    "SinkError",
    "Status",
    "SyncResult",
    "SyncsFailed",
    "Table",
    "TablePlan",
    "TableReport",
    "Uncertain",
    "Undo",
    "Verification",
    "Work",
    "attach",
    "baseline",
    "change_log",
    "check",
    "copy_ledger",
    "discard_pending",
    "drop_quarantine",
    "export_failed",
    "failed",
    "fanout",
    "hookimpl",
    "plan",
    "read_back",
    "replay",
    "report",
    "run",
    "run_until_done",
    "runs",
    "sink",
    "status",
    "status_page",
    "sync",
    "undo",
    "verify",
]

_HOMES = {
    "Batch": "model",
    "Busy": "errors",
    "Change": "model",
    "Check": "_operations.check",
    "Column": "model",
    "ColumnBatch": "model",
    "ConfigError": "errors",
    "Description": "model",
    "Drift": "reports",
    "FailedRow": "_operations.quarantine",
    "Fatal": "errors",
    "Flood": "errors",
    "History": "model",
    "Ledger": "_operations.streams",
    "Left": "reports",
    "LoadDiscarded": "errors",
    "Locale": "model",
    "LoggedChange": "reports",
    "Outage": "errors",
    "Overwrite": "reports",
    "Partition": "partitions",
    "PastRun": "reports",
    "Plan": "reports",
    "Record": "model",
    "Rejected": "errors",
    "RejectedRow": "reports",
    "Report": "reports",
    "Requests": "model",
    "Retry": "errors",
    "Row": "model",
    "RowsRejected": "errors",
    "RunFailed": "_operations.run",
    "Sample": "reports",
    "SendAgain": "errors",
    "SinkError": "errors",
    "Status": "_operations.status",
    "SyncResult": "_project.sync",
    "SyncsFailed": "_project.sync",
    "Table": "model",
    "TablePlan": "reports",
    "TableReport": "reports",
    "Uncertain": "errors",
    "Undo": "reports",
    "Verification": "reports",
    "Work": "model",
    "attach": "_operations.attach",
    "baseline": "_operations.baseline",
    "change_log": "_operations.log",
    "check": "_operations.check",
    "copy_ledger": "_ledger",
    "discard_pending": "_operations.run",
    "drop_quarantine": "_operations.quarantine",
    "export_failed": "_operations.quarantine",
    "failed": "_operations.quarantine",
    "fanout": "_fanout.factory",
    "hookimpl": "hooks",
    "plan": "_operations.plan",
    "read_back": "_operations.read_back",
    "replay": "_operations.verify",
    "report": "_operations.report",
    "run": "_operations.run",
    "run_until_done": "_operations.run",
    "runs": "_operations.log",
    "sink": "_dlt.factory",
    "status": "_operations.status",
    "status_page": "_operations.status_page",
    "sync": "_project.sync",
    "undo": "_operations.undo",
    "verify": "_operations.verify",
}


def __getattr__(name: str) -> Any:
    # dlt imports this package as it starts, for every pipeline on the machine. So each name
    # loads on first use.
    if name in _HOMES:
        return getattr(import_module(f"dlt_sinks.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
