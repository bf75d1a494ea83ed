"""The way of one table: first everything that only reads, then the writes."""

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from dlt_sinks.changes.markers import UNKNOWN, Owner
from dlt_sinks.changes.model import Double, Step
from dlt_sinks.changes.rows import Mapper
from dlt_sinks.delivery.courier import Courier
from dlt_sinks.delivery.lookup import Lookup, open_lookup
from dlt_sinks.delivery.service import Service
from dlt_sinks.delivery.workers import chunks, work_through
from dlt_sinks.errors import Fatal
from dlt_sinks.ledger import Place, Stream
from dlt_sinks.model import Work
from dlt_sinks.reports import LISTED, RejectedRow, TableReport
from dlt_sinks.sync import guards, staging
from dlt_sinks.sync.adoption import adopting
from dlt_sinks.sync.journal import Journal
from dlt_sinks.sync.model import Load, TableLoad
from dlt_sinks.sync.shape import shape
from dlt_sinks.sync.stage import Stage
from dlt_sinks.sync.survey import Survey
from dlt_sinks.values import as_text, digest


class TableSync:
    """Works out the writes and runs the guards when it is made. `deliver` makes the writes."""

    def __init__(
        self, load: Load, source: TableLoad, service: Service, stream: Stream, stage: Stage
    ) -> None:
        self._load = load
        self._source = source
        self._service = service
        self._stage = stage
        self._settings = load.settings.for_table(source.name)
        self._options = self._settings.shared
        self._owner = Owner(source.name, stream.name)
        self._lookup: Lookup | None = None
        self._doubles: dict[str, list[Double]] = {}
        self._table, self._rules = shape(source, self._settings, stream.name)
        self._place = self._locate(stream)
        self._intents = self._place.intents()
        if self._rules.merges and not self._rules.mirror:
            guards.check_key(self._place, self._table.key)
        self._was_empty = self._place.is_empty()
        self._stage_rows()
        if service.plugin.can_look and self._place.address:
            self._survey()
        self._stage_steps()
        if not self._options.allow_shrink:
            guards.check_shrink(self.outline.absent, self._place)

    @property
    def work(self) -> Work:
        ops = self.outline.ops
        return Work(
            table=self._table,
            target=self._target,
            creates=ops["create"],
            updates=ops["update"],
            deletes=ops["delete"],
        )

    def deliver(self, report: TableReport) -> None:
        place, quarantine = self._place, self._place.quarantine
        # Before any write, so that an old version can never be retried over a newer one.
        staging.forget_replaced(self._stage, self._rules, quarantine)
        if self._was_empty:
            place.set_key_columns(self._table.key)
        if self.outline.ops or (place.address is None and self._source.rows):
            with place.writing():
                self._provision()
                self._send(report)
        else:
            self._send(report)
        quarantine.release_retried()
        place.end_watches(looked_at=self._load.started_at)
        if self._rules.mirror:
            place.set_key_columns(self._table.key)
        report.rejected = len(quarantine)
        report.rejected_rows = [
            RejectedRow({c: as_text(v) for c, v in key.items()}, refusal.column, refusal.reason)
            for _, _, _, key, refusal in islice(quarantine, LISTED)
        ]

    def _locate(self, stream: Stream) -> Place:
        last = stream.latest_places().get(self._table.name)
        self._last_address = last.address if last else None
        self._prepare()
        if last and not last.address and not self._address() and last.written_at != 0:
            # An earlier run may have asked for the place, and ended before it showed.
            self._service.pacer.sleep_until(self._quiet_at(last))
            self._prepare()
        return stream.place(self._table.name, self._address(), self._load.started_at)

    def _prepare(self) -> Any:
        self._target = self._service.prepare(self._table, self._last_address)
        return self._target

    def _address(self) -> str | None:
        if not self._service.plugin.has("address"):
            return digest({**self._settings.public(), "base_url": self._options.base_url})
        address: str | None = self._service.plugin.call("address", target=self._target)
        return address

    def _quiet_at(self, place: Place) -> float:
        """When the target will show our last write. After a crash, count from this run."""
        started = self._load.started_at
        written = started if place.written_at is None else min(place.written_at, started)
        return written + self._options.settle_seconds

    def _stage_rows(self) -> None:
        self._mapper = Mapper(self._service.plugin, self._table, self._rules, self._target)
        rows = self._service.pacer.until_stopped(self._source.rows() if self._source.rows else ())
        staging.stage_rows(self._stage, rows, self._mapper, self._place.quarantine)
        self._stage.add_keys([*self._intents, *self._place.watched()])
        if self._rules.mirror:
            self._stage.add_keys(self._place.keys())

    def _survey(self) -> None:
        service, place = self._service, self._place
        # A fresh ledger knows nothing of a run that has just ended elsewhere.
        opened = min(place.opened_at, self._load.started_at)
        service.pacer.sleep_until(opened + self._options.settle_seconds)
        began = time.time()
        since = None if self._rules.mirror else place.bookmark
        self._lookup = lookup = open_lookup(service, self._target, since)
        if lookup is None:
            return
        if self._was_empty and self._options.stream is None and lookup.can_scan:
            guards.check_owner(lookup, self._owner)
        quiet_at = self._quiet_at(place)
        survey = Survey(lookup, self._owner, place, self._rules, self._intents, quiet_at)
        survey.run(self._stage, began)
        self._doubles = survey.doubles

    def _stage_steps(self) -> None:
        # Any record could be that of a row whose key is unknown, so none counts as absent.
        rules = replace(self._rules, keep_absent=self._stage.has_keys(UNKNOWN))
        entries = self._service.pacer.until_stopped(self._stage.entries())
        unsettled = {} if self._lookup else self._intents
        self.outline = staging.stage_steps(
            self._stage, entries, self._place, rules, unsettled, self._doubles
        )

    def _provision(self) -> None:
        planned = self._target
        self._target = self._service.provision(planned, self._prepare, self._options.settle_seconds)
        if self._place.address is None:
            if (address := self._address()) is None:
                raise Fatal("the plugin's `provision` must return the target that it made.")
            self._place.built_at(address)
            self._lookup = open_lookup(self._service, self._target, since=None)
        if self._target is not planned:
            self._lookup = self._lookup and replace(self._lookup, target=self._target)
            # Payloads depend on the target, whose new fields now have their ids.
            self._stage.clear()
            self._stage_rows()
            self._stage_steps()

    def _send(self, report: TableReport) -> None:
        options, service, stage = self._options, self._service, self._stage
        report.at_least_once = not (
            self._lookup or service.plugin.description.idempotent or not self._place.address
        )
        report.unchanged = self.outline.unchanged
        report.collapsed = self.outline.collapsed
        left = (d.remote_id for found in self._doubles.values() for d in found if not d.untouched)
        report.doubles = list(islice(left, LISTED))
        journal = Journal(
            self._mapper,
            self._owner,
            stage,
            self._place,
            report,
            self._load.secrets,
            earlier=self._intents,
            late_seconds=options.timeout + options.settle_seconds,
            can_ask=self._lookup is not None,
        )
        for refused in chunks(stage.refusals(), 500):
            journal.hold(refused)
        courier = Courier(
            service, self._table, self._target, self._lookup, journal, options.settle_seconds
        )

        def send_all(steps: Iterable[Step]) -> None:
            work_through(
                chunks(steps, options.batch_size),
                lambda batch: courier.deliver(journal.parcels(batch)),
                options.concurrency,
                service.pacer.stop,
            )

        send_all(adopting(stage.steps(deletes=False), service, self._target, journal))
        send_all(stage.steps(deletes=True))
