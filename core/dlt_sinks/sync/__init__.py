"""One load from rows to target: stage, survey, diff, guard, deliver."""

from dlt_sinks.sync.load import sync_load
from dlt_sinks.sync.model import Batches, Load, Progress, TableLoad

__all__ = ["Batches", "Load", "Progress", "TableLoad", "sync_load"]
