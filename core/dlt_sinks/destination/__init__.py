"""The seam to dlt, and the only code that imports its internals."""

from dlt_sinks.destination.checking import Check, check
from dlt_sinks.destination.factory import sink
from dlt_sinks.destination.fan_out import fanout
from dlt_sinks.destination.finishing import RunFailed, run_until_done
from dlt_sinks.destination.overview import Status, status
from dlt_sinks.destination.past import attach
from dlt_sinks.destination.planning import plan
from dlt_sinks.destination.quarantined import FailedRow, drop_quarantine, failed
from dlt_sinks.destination.repairs import replay, verify
from dlt_sinks.destination.runs import report

__all__ = [
    "Check",
    "FailedRow",
    "RunFailed",
    "Status",
    "attach",
    "check",
    "drop_quarantine",
    "failed",
    "fanout",
    "plan",
    "replay",
    "report",
    "run_until_done",
    "sink",
    "status",
    "verify",
]
