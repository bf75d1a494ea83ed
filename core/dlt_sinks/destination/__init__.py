"""The seam to dlt, and the only code that imports its internals."""

from dlt_sinks.destination.factory import sink
from dlt_sinks.destination.fan_out import fanout
from dlt_sinks.destination.planning import plan
from dlt_sinks.destination.repairs import drop_quarantine, replay, verify
from dlt_sinks.destination.runs import report

__all__ = ["drop_quarantine", "fanout", "plan", "replay", "report", "sink", "verify"]
