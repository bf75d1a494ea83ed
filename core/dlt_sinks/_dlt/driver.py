"""Take over the steps of a pipeline whose destination is a sink.

dlt tells a destination nothing before the load step, and a run that finds a pending load ignores
its own data. So such a pipeline gets methods of ours, which call dlt's within a `Run`.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dlt
from dlt.extract import DltResource, DltSource
from dlt.pipeline.exceptions import PipelineStepFailed

from dlt_sinks._dlt import compat
from dlt_sinks._dlt.delivery import Legs
from dlt_sinks._dlt.run import REPORT_FILE, Run, lock_working_dir, open_run
from dlt_sinks._dlt.workarounds import mend
from dlt_sinks.errors import ConfigError, SinkError
from dlt_sinks.reports import Kind

if TYPE_CHECKING:
    from dlt_sinks._dlt.factory import Factory

_DRIVER = "dlt_sinks_driver"
_METHODS = {
    "run": "run",
    "extract": "extract",
    "normalize": "normalize",
    "load": "load",
    compat.SYNC_DESTINATION: "sync_destination",
    compat.EXTRACT_SOURCE: "extract_source",
}

log = logging.getLogger("dlt_sinks")


def drive(pipeline: dlt.Pipeline, has_sink: bool) -> None:
    """Give this one pipeline our methods, or take them away when it no longer has a sink."""
    attributes = vars(pipeline)
    if has_sink and _DRIVER not in attributes:
        driver = attributes[_DRIVER] = Driver(pipeline)
        attributes.update({theirs: getattr(driver, ours) for theirs, ours in _METHODS.items()})
    elif not has_sink and attributes.pop(_DRIVER, None):
        for name in _METHODS:
            del attributes[name]


def driver_of(pipeline: dlt.Pipeline) -> "Driver":
    driver: Driver = vars(pipeline)[_DRIVER]
    return driver


class Driver:
    def __init__(self, pipeline: dlt.Pipeline) -> None:
        self.current: Run | None = None
        self._pipeline = pipeline
        self._spent: list[object] = []
        """The iterators that the last extract has used up."""

    def run(self, data: Any = None, **arguments: Any) -> Any:
        """`Pipeline.run`, which also delivers its own data when it finds an unfinished load."""
        destination, staging, dataset, credentials = (
            arguments.pop(name, None)
            for name in ("destination", "staging", "dataset_name", "credentials")
        )
        compat.set_destination(self._pipeline, destination, staging, dataset, credentials)
        if _DRIVER not in vars(self._pipeline):
            return self._pipeline.run(data, **arguments)

        def run(pipeline: dlt.Pipeline) -> Any:  # dlt's trace names the step after it
            with self.running(resource_names(data, arguments), kind="run"):
                if not self.prepare(data, arguments):
                    return None
                return pipeline.load()

        return compat.as_run_step(run)(self._pipeline)

    def prepare(self, data: Any, arguments: dict[str, Any]) -> bool:
        """Extract and normalise. Return whether there is anything to load."""
        pipeline = self._pipeline
        # A loop that retries passes the same generator again, and all its rows are pending.
        is_retry = any(old is new for old in self._spent for new in _iterators(data))
        if data is not None and not (is_retry and pipeline.has_pending_data):
            arguments = {**arguments, "refresh": arguments.get("refresh") or pipeline.refresh}
            pipeline.extract(data, **arguments)
        if pipeline.list_extracted_load_packages():
            pipeline.normalize()
        return bool(pipeline.list_normalized_load_packages())

    def extract(self, data: Any, **arguments: Any) -> Any:
        pipeline = self._pipeline
        with self.running(resource_names(data, arguments)) as run:
            if pipeline.list_extracted_load_packages() and not self._normalize_leftovers():
                run.align()
            self._spent = []
            with self._factory.extracting(pipeline) as keep, compat.without_state_table(pipeline):
                info = self._dlts("extract")(data, **arguments)
                self._spent = list(_iterators(data))
                keep(info)
            with _as_step_failure(self._pipeline):
                run.after_extract()
            return info

    def extract_source(self, extract: Any, source: DltSource, *args: Any, **kwargs: Any) -> str:
        dlts = partial(self._dlts(compat.EXTRACT_SOURCE), extract, source, *args, **kwargs)
        return self.current.extract_source(extract, source, dlts) if self.current else dlts()

    def normalize(self, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            if not self.current:
                with _as_step_failure(self._pipeline):
                    stack.enter_context(lock_working_dir(self._pipeline))
                mend(self._pipeline)
            self._factory.before_normalize(self._pipeline)
            return self._dlts("normalize")(*args, **kwargs)

    def load(
        self,
        destination: Any = None,
        dataset_name: Any = None,
        credentials: Any = None,
        **more: Any,
    ) -> Any:
        pipeline = self._pipeline
        if destination or dataset_name or credentials:
            compat.set_destination(pipeline, destination, None, dataset_name, credentials)
        if _DRIVER not in vars(pipeline) or compat.is_being_aborted(pipeline):
            return self._dlts("load")(**more)
        with self.running(kind="run") as run:
            try:
                info = self._dlts("load")(**more)
            except BaseException:
                with suppress(OSError):  # the next run does the same, and this error says more
                    run.after_load()
                raise
            run.after_load()
        stream = next(iter(run.legs.with_ledger.values())).stream
        return info and compat.with_dataset_name(info, pipeline.dataset_name or stream)

    def sync_destination(
        self, destination: Any = None, staging: Any = None, dataset_name: Any = None
    ) -> None:
        compat.set_destination(self._pipeline, destination, staging, dataset_name, None)
        if _DRIVER not in vars(self._pipeline):
            self._pipeline.sync_destination()
        else:
            with self.running():
                pass

    @contextmanager
    def running(
        self, resources: Iterable[str] = (), legs: Legs | None = None, kind: Kind | None = None
    ) -> Iterator[Run]:
        """Yield the open run, or a new one that has taken its locks and aligned its cursor.

        A new one is noted in the log if it has a `kind`.
        """
        if self.current:
            yield self.current
            return
        pipeline = self._pipeline
        pipeline.activate()
        with ExitStack() as stack:
            with _as_step_failure(self._pipeline):
                legs = legs or self._factory.legs(pipeline)
                self.current = run = stack.enter_context(open_run(pipeline, legs, [*resources]))
                stack.callback(setattr, self, "current", None)
                if kind:
                    stack.enter_context(run.logged(kind))
                Path(pipeline.working_dir, REPORT_FILE).unlink(missing_ok=True)
                run.align()
            yield run

    def _normalize_leftovers(self) -> bool:
        """Normalise what an earlier run extracted. Return False if it had to be dropped."""
        try:
            self._pipeline.normalize()
        except PipelineStepFailed as failure:
            if any(isinstance(link, OSError | KeyboardInterrupt) for link in _causes(failure)):
                raise
            log.warning("Discarded an earlier run's load, which dlt refuses. %s", failure.exception)
            for load_id in self._pipeline.list_extracted_load_packages():
                compat.extracted_packages(self._pipeline).delete_package(load_id)
            return False
        return True

    @property
    def _factory(self) -> "Factory":
        factory: Any = self._pipeline.destination
        return factory  # type: ignore[no-any-return]

    def _dlts(self, method: str) -> Any:
        return partial(getattr(type(self._pipeline), method), self._pipeline)


@contextmanager
def _as_step_failure(pipeline: dlt.Pipeline) -> Iterator[None]:
    """Wrap our errors as dlt does. Its helpers retry a failed `load`, and not a failed `sync`."""
    try:
        yield
    except SinkError as error:
        step: Any = "sync" if isinstance(error, ConfigError) else "load"
        raise PipelineStepFailed(pipeline, step, None, error) from error  # type: ignore[arg-type]


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _parts(data: Any) -> list[Any]:
    is_many = (
        isinstance(data, list | tuple) and data and isinstance(data[0], DltSource | DltResource)
    )
    return list(data) if is_many else [data]


def resource_names(data: Any, arguments: dict[str, Any]) -> Iterator[str]:
    for part in _parts(data):
        if isinstance(part, DltSource):
            yield from part.selected_resources
        else:
            yield part.name if isinstance(part, DltResource) else arguments.get("table_name") or ""


def _iterators(data: Any) -> Iterator[object]:
    for part in _parts(data):
        inner = compat.generators_of(part) if isinstance(part, DltSource | DltResource) else [part]
        yield from (one for one in inner if isinstance(one, Iterator))
