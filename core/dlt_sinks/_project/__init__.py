"""`sync()`: run a team's syncs, as `syncs.yml` describes them."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dlt
from dlt.common.configuration.specs import ConnectionStringCredentials

from dlt_sinks._dlt.destination import sink
from dlt_sinks._engine.log import LoggedRun
from dlt_sinks._operations.attach import setup_of
from dlt_sinks._operations.run import RunFailed, RunFlags, folder_pipeline, load_tables, read_table
from dlt_sinks._project.file import Sync, in_file_terms, read_syncs
from dlt_sinks.errors import ConfigError, RowsRejected, SinkError, message_of, suggest
from dlt_sinks.reports import Outcome, Report


@dataclass(frozen=True, kw_only=True)
class SyncResult:
    """How one sync went."""

    name: str
    to: str
    outcome: Outcome
    seconds: float
    report: Report
    """A `Plan`, for a dry run."""
    error: str | None


class SyncsFailed(SinkError):
    """Some syncs failed, or left rows in quarantine. `results` has those of all."""

    def __init__(self, results: Sequence[SyncResult]) -> None:
        super().__init__("\n".join(f"{one.name}: {one.error}" for one in results if one.error))
        self.results = list(results)


def sync(
    *names: str,
    env: str | None = None,
    dry_run: bool = False,
    baseline: bool = False,
    refresh: bool = False,
    discard_pending: bool = False,
    options: Mapping[str, Any] | None = None,
    progress: Any = None,
) -> list[SyncResult]:
    """Run the syncs of this folder's `syncs.yml`, in its order. One that fails stops no other.

    Args:
        *names: The syncs to run. By default, all.
        env: One of the file's `environments`.
        dry_run: Return each sync's plan, and write nothing.
        baseline: Record the rows as known, and send nothing.
        refresh: Read each source from its start, whatever its cursor.
        discard_pending: Drop the loads that earlier runs left unfinished.
        options: Options of the sinks that win over the file's, such as `allow_shrink`.
        progress: One of dlt's progress collectors.

    Raises:
        ConfigError: The file is wrong. Nothing has run.
        SyncsFailed: Some sync failed. The others have run.
    """
    flags = RunFlags(
        refresh=refresh, dry_run=dry_run, baseline=baseline, discard_pending=discard_pending
    )
    results = [_result(one, flags, options or {}, progress) for one in chosen_syncs(names, env)]
    if any(one.error for one in results):
        raise SyncsFailed(results)
    return results


def chosen_syncs(names: Sequence[str], env: str | None) -> list[Sync]:
    syncs = read_syncs(env)
    for name in names:
        if name not in syncs:
            raise ConfigError(f"There is no sync {name!r}. {suggest(name, syncs)}")
    return [one for name, one in syncs.items() if name in names or not names]


def pipeline_of(one: Sync, options: Mapping[str, Any], progress: Any = None) -> dlt.Pipeline:
    """Return a sync's pipeline, with these options over the file's."""
    destination = sink(one.to, **{**one.options, **options})
    pipeline = folder_pipeline(one.pipeline, one.stream, destination, progress)
    stream = setup_of(pipeline, ledger_only=True).stream
    if stream != options.get("stream", one.stream):
        raise ConfigError(
            f"dlt's configuration sets `stream` for every sync to {one.to}, so they would share "
            "their state. Move it to the options of one sync."
        )
    return pipeline


def _result(one: Sync, flags: RunFlags, options: Mapping[str, Any], progress: Any) -> SyncResult:
    began, report, error = time.monotonic(), Report(), None
    try:
        report = _run(one, flags, pipeline_of(one, options, progress))
    except RunFailed as failure:
        report, error = failure.report, failure.error
    except Exception as failure:
        error = failure
    outcome: Outcome = "rejected" if report.rejected else "done"
    return SyncResult(
        name=one.name,
        to=one.to,
        outcome="failed" if error and not isinstance(error, RowsRejected) else outcome,
        seconds=round(time.monotonic() - began, 1),
        report=report,
        error=in_file_terms(message_of(error)) if error else None,
    )


def _run(one: Sync, flags: RunFlags, pipeline: dlt.Pipeline) -> Report:
    with nullcontext() if flags.dry_run else _logging_failure(pipeline):
        setup_of(pipeline)  # a missing token is told before a slow query is run
        tables = [read_table(_located(t.source), t.choices, t.mode) for t in one.tables]
    return load_tables(pipeline, tables, flags)


@contextmanager
def _logging_failure(pipeline: dlt.Pipeline) -> Iterator[None]:
    """Have the log show a run that fails before dlt has begun it, as when its source is down."""
    try:
        yield
    except Exception as error:
        setup, entry = setup_of(pipeline, ledger_only=True), LoggedRun(pipeline.pipeline_name)
        with suppress(Exception), entry.recording({setup.settings.name: setup}):
            raise error
        raise


def _located(source: str) -> str:
    """Return the URL that dlt's secrets have for a source's name, or else the source itself."""
    if not re.fullmatch(r"\w+", source):
        return source
    found: Any = dlt.secrets.get(f"sources.{source}.credentials")
    if isinstance(found, Mapping):
        return ConnectionStringCredentials(dict(found)).to_native_representation()
    if not (found or Path(source).is_file()):
        raise ConfigError(
            f"the source {source!r} is no file, and has no credentials. Put its URL as "
            f"`credentials` under [sources.{source}] in .dlt/secrets.toml, or set "
            f"SOURCES__{source.upper()}__CREDENTIALS."
        )
    return str(found or source)
