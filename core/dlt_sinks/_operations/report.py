"""`report()`: what a pipeline's last run did."""

import json
from pathlib import Path

import dlt

from dlt_sinks._dlt.run import REPORT_FILE
from dlt_sinks.reports import Report


def report(pipeline: dlt.Pipeline) -> Report:
    """Return the report of the pipeline's last run, even if that run failed.

    Args:
        pipeline: A pipeline whose destination is a sink or a fan-out. The run may have been in
            another process. If the run stopped before its load step, the report is empty.
    """
    path = Path(pipeline.working_dir, REPORT_FILE)
    return Report.from_dict(json.loads(path.read_bytes())) if path.exists() else Report()
