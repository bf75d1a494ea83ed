"""`baseline()`: record the source's present rows as known, so only later ones are sent."""

from typing import Any

import dlt

from dlt_sinks._dlt.destination import driver_of, factory_of, resource_names
from dlt_sinks._operations.report import report
from dlt_sinks.reports import Report


def baseline(pipeline: dlt.Pipeline, data: Any, **run_arguments: Any) -> Report:
    """Record rows as known and send nothing, so that later runs send only what is new.

    Rows in pending loads and in quarantine are recorded as known too.

    Args:
        pipeline: A pipeline whose sinks send messages, such as Slack and Kafka.
        data: As for `pipeline.run`.
        **run_arguments: As for `pipeline.run`, such as `table_name` and `primary_key`.
    """
    factory_of(pipeline)
    with driver_of(pipeline).running(resource_names(data, run_arguments), kind="baseline") as run:
        run.make_baseline()
        pipeline.run(data, **run_arguments)
    return report(pipeline)
