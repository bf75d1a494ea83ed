"""Stage the rows, survey the target, diff, and hand the steps to the courier."""

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from dlt_sinks.changes.markers import UNKNOWN, Owner
from dlt_sinks.changes.model import Double, Step
from dlt_sinks.changes.rows import Mapper
from dlt_sinks.delivery.courier import Courier
from dlt_sinks.delivery.lookup import Lookup, open_lookup
from dlt_sinks.delivery.workers import chunks, work_through
from dlt_sinks.reports import LISTED, TableReport
from dlt_sinks.sync import guards
from dlt_sinks.sync.by_row import staging
from dlt_sinks.sync.by_row.adoption import adopting
from dlt_sinks.sync.by_row.journal import Journal
from dlt_sinks.sync.by_row.stage import Stage
from dlt_sinks.sync.by_row.survey import Survey
from dlt_sinks.sync.site import Site
from dlt_sinks.sync.table import TableSync


class RowSync(TableSync):
    def __init__(self, site: Site, report: TableReport) -> None:
        super().__init__(site, report)
        self._stage = Stage()
        self._owner = Owner(site.table.name, site.table.stream)
        self._lookup: Lookup | None = None
        self._doubles: dict[str, list[Double]] = {}

    def close(self) -> None:
        self._stage.close()

    def _recover(self) -> None:
        self._intents = self.site.place.intents()

    def _plan(self) -> None:
        self._stage_rows()
        if self.site.service.plugin.can_look and self.site.place.address:
            self._survey()
        self._stage_steps()

    def _stage_rows(self) -> None:
        site, place = self.site, self.site.place
        self._mapper = Mapper(site.service.plugin, site.table, site.rules, site.target)
        rows = site.service.pacer.until_stopped(site.source.rows() if site.source.rows else ())
        staging.stage_rows(self._stage, rows, self._mapper, place.quarantine)
        self._stage.add_keys([*self._intents, *place.watched()])
        if site.rules.mirror:
            self._stage.add_keys(place.keys())

    def _survey(self) -> None:
        site, place = self.site, self.site.place
        # A fresh ledger knows nothing of a run that has just ended elsewhere.
        site.service.pacer.sleep_until(site.quiet_at(place.opened_at))
        began = time.time()
        since = None if site.rules.mirror else place.bookmark
        self._lookup = lookup = open_lookup(site.service, site.target, since)
        if lookup is None:
            return
        if self._was_empty and site.options.stream is None and lookup.can_scan:
            guards.check_owner(lookup, self._owner)
        quiet_at = site.quiet_at(place.written_at)
        survey = Survey(lookup, self._owner, place, site.rules, self._intents, quiet_at)
        survey.run(self._stage, began)
        self._doubles = survey.doubles

    def _stage_steps(self) -> None:
        site = self.site
        # Any record could be that of a row whose key is unknown, so none counts as absent.
        rules = replace(site.rules, keep_absent=self._stage.has_keys(UNKNOWN))
        entries = site.service.pacer.until_stopped(self._stage.entries())
        unsettled = {} if self._lookup else self._intents
        self.outline = staging.stage_steps(
            self._stage, entries, site.place, rules, unsettled, self._doubles
        )

    def _forget_replaced(self) -> None:
        quarantine = self.site.place.quarantine
        for chunk in chunks(quarantine, 500):
            quarantine.remove(held.id for held in chunk if self._stage.covers(held.key))

    def _provision(self) -> None:
        site = self.site
        planned, is_new = site.target, site.place.address is None
        site.provision()
        if is_new:
            self._lookup = open_lookup(site.service, site.target, since=None)
        if site.target is not planned:
            self._lookup = self._lookup and replace(self._lookup, target=site.target)
            # Payloads depend on the target, whose new fields now have their ids.
            self._stage.clear()
            self._stage_rows()
            self._stage_steps()

    def _send(self) -> None:
        site, stage, report = self.site, self._stage, self.report
        options, service = site.options, site.service
        safe = self._lookup or service.plugin.description.idempotent
        report.at_least_once = bool(site.place.address and not safe)
        left = (d.remote_id for found in self._doubles.values() for d in found if not d.untouched)
        report.doubles = list(islice(left, LISTED))
        journal = Journal(
            self._mapper,
            self._owner,
            stage,
            site.place,
            report,
            site.load.secrets,
            earlier=self._intents,
            late_seconds=options.timeout + options.settle_seconds,
            can_ask=self._lookup is not None,
        )
        for refused in chunks(stage.refusals(), 500):
            journal.hold(refused)
        courier = Courier(
            service, site.table, site.target, self._lookup, journal, options.settle_seconds
        )

        def send_all(steps: Iterable[Step]) -> None:
            work_through(
                chunks(steps, options.batch_size),
                lambda batch: courier.deliver(journal.parcels(batch)),
                options.concurrency,
                service.pacer.stop,
            )

        send_all(adopting(stage.steps(deletes=False), service, site.target, journal))
        send_all(stage.steps(deletes=True))
