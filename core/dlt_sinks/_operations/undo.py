"""`undo()`: take back what a run changed."""

from contextlib import nullcontext
from dataclasses import replace

import dlt
from dlt.pipeline.exceptions import PipelineStepFailed

from dlt_sinks._dlt.backlog import pending_packages
from dlt_sinks._dlt.cursor import rewind_tables
from dlt_sinks._dlt.driver import driver_of
from dlt_sinks._dlt.run import Run
from dlt_sinks._engine.load import check_undoable, undo_runs
from dlt_sinks._engine.model import Progress
from dlt_sinks._ledger import Stream
from dlt_sinks._ledger.log import RunSpan
from dlt_sinks._operations.attach import setup_of
from dlt_sinks._operations.plan import rehearsal
from dlt_sinks._operations.verify import empty_load
from dlt_sinks.errors import ConfigError, root_cause
from dlt_sinks.reports import PastRun, Undo
from dlt_sinks.secrets import explained


def undo(
    pipeline: dlt.Pipeline,
    run: str | PastRun | None = None,
    *,
    dry_run: bool = False,
    sink: str | None = None,
) -> Undo:
    """Remove what a run created, put back what it changed, and restore what it deleted.

    What has been edited since is left, and listed in the result's `left`. A repeated undo writes
    only what is still to do. The next run reads the source from its start.

    Args:
        pipeline: One that has loaded a sink.
        run: The run, or its id. By default the last that wrote and was not itself an undo. Any
            broken-off runs just before it, whose loads it finished, are taken back with it.
        dry_run: Return the plan, and write nothing.
        sink: For a fan-out, the name of the leg.
    """
    setup = setup_of(pipeline, sink)
    name, run_id = setup.settings.name, run.id if isinstance(run, PastRun) else run
    with explained(name):
        check_undoable(setup)
    try:
        with (
            rehearsal(pipeline, with_log=True)
            if dry_run
            else driver_of(pipeline).running() as current
        ):
            return _undo(current, name, run_id, dry_run)
    except PipelineStepFailed as failure:
        raise root_cause(failure) from None


def _undo(run: Run, name: str, run_id: str | None, dry_run: bool) -> Undo:
    setup, progress = run.legs.sinks[name], Progress()
    with setup.open_stream() as stream:
        span = _chosen(stream, run_id)

    def before_writing() -> None:
        with setup.open_stream() as stream:
            _forget_unwritten(run, name, stream, span)
            rewind_tables(stream, run.pipeline.pipeline_name, stream.latest_places())

    run.entry.undoes = span.ids[0]
    load = replace(empty_load(run.pipeline, setup), undoes=span.ids, is_repair=False)
    with nullcontext() if dry_run else run.logged("undo", only=name):
        try:
            return undo_runs(load, progress, before_writing, rehearses=dry_run)
        finally:
            run.entry.reports = {name: progress.report}


def _chosen(stream: Stream, run_id: str | None) -> RunSpan:
    span = stream.log.span(run_id)
    if span and not run_id and (unwritten := stream.log.unwritten_run()):
        raise ConfigError(
            f"the last run wrote nothing, so name the run to take back: {unwritten}, to drop the "
            f"rows that it left pending or in quarantine, or {span.ids[0]}, the last that wrote."
        )
    if span is None:
        which = f"no run {run_id!r}" if run_id else "no run that wrote anything"
        raise ConfigError(f"the log of {stream.name!r} has {which}. `dlt-sinks status` lists them.")
    if not span.has_changes:
        raise ConfigError(
            f"the log does not have the changes of the run {span.ids[0]}, which are kept for "
            "`keep_days`. Nothing was written. Correct the source and run again."
        )
    return span


def _forget_unwritten(run: Run, name: str, stream: Stream, span: RunSpan) -> None:
    """Drop the run's rows that are pending or in quarantine, or a later run would write them."""

    def is_of_run(load_id: str) -> bool:
        return span.began <= float(load_id) < span.ended

    for package in pending_packages(run.pipeline):
        was_begun = package.has(name, "begun") and float(package.id) < span.ended
        if (is_of_run(package.id) or was_begun) and not package.is_over_for(name):
            package.write(name, "discarded")
            stream.loads.close([package.id])
    for ledger in stream.latest_places().values():
        held = [one.id for one in ledger.quarantine if one.row is not None]
        ledger.quarantine.remove(id_ for id_ in held if is_of_run(id_.partition("/")[0]))
