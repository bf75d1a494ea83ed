"""The job client. Its jobs do nothing, and `complete_load` delivers the whole package."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import dlt
from dlt.common.configuration import configspec
from dlt.common.destination.client import (
    LoadJob,
    RunnableLoadJob,
    StateInfo,
    StorageSchemaInfo,
    WithStateSync,
)
from dlt.common.storages.load_package import commit_load_package_state
from dlt.destinations.impl.destination.configuration import CustomDestinationClientConfiguration
from dlt.destinations.impl.destination.destination import DestinationClient
from dlt.load.exceptions import LoadPackageAborted

from dlt_sinks.destination import state
from dlt_sinks.destination.tables import package_load
from dlt_sinks.destination.watch import watched
from dlt_sinks.errors import LoadDiscarded, RowsRejected
from dlt_sinks.reports import Report
from dlt_sinks.sync import Progress, Setup, sync_load
from dlt_sinks.values import printable

REPORT = "dlt_sinks_report"
_ROWS_IN_ERROR = 20

log = logging.getLogger("dlt_sinks")


@configspec
class SinkConfiguration(CustomDestinationClientConfiguration):
    def __str__(self) -> str:
        """dlt prints this as the place that a load went to."""
        return str(self.destination_name)


class _NoJob(RunnableLoadJob):
    """Not a `FinalizedLoadJob`, after which dlt's loader would sleep for a second."""

    def run(self) -> None:
        pass


class SinkClient(DestinationClient, WithStateSync):
    set_up: Callable[[dlt.Pipeline], Setup]

    def create_load_job(
        self, table: Any, file_path: str, load_id: str, restore: bool = False
    ) -> LoadJob:
        return _NoJob(file_path)

    def drop_tables(self, *tables: str, delete_schema: bool = True) -> None:
        """Left to `complete_load`: dlt does not repeat this call when it resumes a load."""

    def complete_load(self, load_id: str) -> None:
        pipeline = dlt.current.pipeline()
        # dlt keeps one config object for all the packages of a load step.
        report: Report = vars(self.config).setdefault(REPORT, Report())
        progress = Progress()
        last = not _others_pending(pipeline, load_id)
        discarded = None
        try:
            setup = self.set_up(pipeline)
            state.check_partition(pipeline, setup.settings.shared.partition)
            load = package_load(setup, pipeline, load_id, report.tables, last)
            if last:  # the state holds every source's cursor, so it waits for the last package
                load = replace(load, documents=state.documents(pipeline, load_id))
            watched(lambda: sync_load(load, progress), progress, pipeline.collector)
        except LoadDiscarded as error:
            discarded = error
        finally:
            for name, table in list(progress.tables.items()):
                report.include(name, table)
            dlt.current.destination_state()[REPORT] = asdict(report)
            commit_load_package_state()
        if discarded:
            # dlt's own way out: it drops later packages, rewinds its state, and raises ours.
            _close(pipeline, load_id, aborted=True)
            raise LoadPackageAborted(load_id, discarded)  # type: ignore[arg-type]
        if last and report.rejected:
            _announce_rejections(pipeline, load_id, setup, report)

    def get_stored_state(self, pipeline_name: str) -> StateInfo | None:
        pipeline = dlt.current.pipeline()
        return state.stored_state(self.set_up(pipeline), pipeline)

    def get_stored_schema(self, schema_name: str | None = None) -> StorageSchemaInfo | None:
        pipeline = dlt.current.pipeline()
        name = schema_name or self.schema.name
        return state.stored_schema(self.set_up(pipeline), pipeline.pipeline_name, name)

    def get_stored_schema_by_hash(self, version_hash: str) -> Any:
        stored = self.get_stored_schema()
        return stored if stored and stored.version_hash == version_hash else None


def _others_pending(pipeline: dlt.Pipeline, load_id: str) -> bool:
    pending = {*pipeline.list_extracted_load_packages(), *pipeline.list_normalized_load_packages()}
    return bool(pending - {load_id})


def _close(pipeline: dlt.Pipeline, load_id: str, *, aborted: bool) -> None:
    """Finish the package as dlt would have, so that an error leaves nothing pending."""
    storage = pipeline._get_load_storage()
    storage.complete_load_package(load_id, aborted)
    storage.maybe_remove_completed_jobs(load_id)


def _announce_rejections(
    pipeline: dlt.Pipeline, load_id: str, setup: Setup, report: Report
) -> None:
    tables = {name: table for name, table in report.tables.items() if table.rejected}
    rows = [
        f"\n  {printable(name)}: {row}" for name, t in tables.items() for row in t.rejected_rows
    ]
    rows = rows[:_ROWS_IN_ERROR]
    if more := report.rejected - len(rows):
        rows.append(f"\n  and {more:,} more")
    message = (
        f"{setup.settings.name}: {report.rejected:,} refused and kept in quarantine; "
        f"all other rows were delivered.{''.join(rows)}\n"
        "Every run tries them again. Fix them in the source or the target, or give them up "
        "with dlt_sinks.drop_quarantine(pipeline)."
    )
    if any(setup.settings.for_table(name).shared.on_reject == "raise" for name in tables):
        _close(pipeline, load_id, aborted=False)
        raise RowsRejected(message)
    log.warning(message)
