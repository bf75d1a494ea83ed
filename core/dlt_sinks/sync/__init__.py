"""One load from rows to target: stage, survey, diff, guard, deliver."""

from dlt_sinks.sync.load import sync_load
from dlt_sinks.sync.model import Batches, Claim, Load, Progress, Setup, TableLoad
from dlt_sinks.sync.rehearsal import plan_loads
from dlt_sinks.sync.verification import verify_stream

__all__ = [
    "Batches",
    "Claim",
    "Load",
    "Progress",
    "Setup",
    "TableLoad",
    "plan_loads",
    "sync_load",
    "verify_stream",
]
