"""The way of one table: first everything that only reads, then the writes."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from dlt_sinks.changes.model import Decision
from dlt_sinks.model import Op, Work
from dlt_sinks.reports import LISTED, RejectedRow, TableReport
from dlt_sinks.sync import guards
from dlt_sinks.sync.site import Site
from dlt_sinks.values import as_text


@dataclass
class Outline:
    """The size of a table's work."""

    ops: Counter[Op] = field(default_factory=Counter)
    absent: int = 0
    unchanged: int = 0
    collapsed: int = 0

    def add(self, decision: Decision) -> None:
        self.ops.update(step.op for step in decision.steps)
        self.absent += decision.absent
        self.unchanged += decision.unchanged
        self.collapsed += decision.collapsed


class TableSync(ABC):
    """What is the same whether the work is done by row or by column."""

    def __init__(self, site: Site, report: TableReport) -> None:
        self.site = site
        self.report = report
        self.outline = Outline()

    def plan(self) -> None:
        """Work out the writes, and run the guards."""
        site = self.site
        self._recover()
        self._was_empty = site.place.is_empty()
        if site.rules.merges and not site.rules.mirror:
            guards.check_key(site.place, site.table.key)
        self._plan()
        if not site.options.allow_shrink:
            guards.check_shrink(self.outline.absent, site.place)

    @property
    def work(self) -> Work:
        ops = self.outline.ops
        return Work(
            table=self.site.table,
            target=self.site.target,
            creates=ops["create"],
            updates=ops["update"],
            deletes=ops["delete"],
        )

    def deliver(self) -> None:
        site, report = self.site, self.report
        place, quarantine = site.place, site.place.quarantine
        # Before any write, so that an old version can never be retried over a newer one.
        if site.rules.mirror:
            quarantine.clear()
        self._forget_replaced()
        if self._was_empty:
            place.set_key_columns(site.table.key)
        if self.outline.ops.total() or (place.address is None and site.source.rows):
            with place.writing():
                self._provision()
                self._count_and_send()
        else:
            self._count_and_send()
        quarantine.release_retried()
        place.end_watches(looked_at=site.load.started_at)
        if site.rules.mirror:
            place.set_key_columns(site.table.key)
        report.rejected = len(quarantine)
        report.rejected_rows = [
            RejectedRow({c: as_text(v) for c, v in key.items()}, refusal.column, refusal.reason)
            for _, _, _, key, refusal in islice(quarantine, LISTED)
        ]

    def _count_and_send(self) -> None:
        self.report.unchanged = self.outline.unchanged
        self.report.collapsed = self.outline.collapsed
        self._send()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _recover(self) -> None:
        """Take up what an earlier run left open."""

    @abstractmethod
    def _plan(self) -> None: ...

    @abstractmethod
    def _forget_replaced(self) -> None:
        """Drop the quarantined rows of which the load has a newer version."""

    @abstractmethod
    def _provision(self) -> None: ...

    @abstractmethod
    def _send(self) -> None: ...
