"""One load from rows to target: stage, survey, diff, guard, deliver."""

from dlt_sinks.sync.load import sync_load
from dlt_sinks.sync.model import Batches, Load, Progress, Setup, TableLoad
from dlt_sinks.sync.rehearsal import plan_load

__all__ = ["Batches", "Load", "Progress", "Setup", "TableLoad", "plan_load", "sync_load"]
