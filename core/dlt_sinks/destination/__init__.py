"""The seam to dlt, and the only code that imports its internals."""

from dlt_sinks.destination.factory import sink
from dlt_sinks.destination.runs import drop_quarantine, report

__all__ = ["drop_quarantine", "report", "sink"]
