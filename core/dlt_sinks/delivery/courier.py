"""Send one batch until each change has arrived or is refused, and none twice."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dlt_sinks.changes.model import Refusal
from dlt_sinks.delivery.batch import Arrivals, OpenBatch, Parcel
from dlt_sinks.delivery.lookup import LOOKUP_SIZE, Lookup
from dlt_sinks.delivery.pacing import Backoff
from dlt_sinks.delivery.service import Service
from dlt_sinks.delivery.workers import chunks
from dlt_sinks.errors import Fatal, Rejected, Retry
from dlt_sinks.model import Change, Record, Table


class Journal(Protocol):
    """Where the courier records what happens. Each call is durable when it returns."""

    def leaving(self, parcels: Sequence[Parcel]) -> None: ...

    def arrived(self, arrivals: Arrivals) -> None: ...

    def refused(self, parcel: Parcel, refusal: Refusal) -> None: ...

    def vanished(self, parcels: Sequence[Parcel]) -> list[Parcel]:
        """These updates found no record. Return what to send in their place."""


@dataclass(frozen=True)
class Courier:
    service: Service
    table: Table
    target: Any
    lookup: Lookup | None
    journal: Journal
    settle_seconds: float

    def deliver(self, parcels: Sequence[Parcel]) -> None:
        backoff = Backoff(self.service.pacer)
        while parcels:
            self.journal.leaving(parcels)
            batch = OpenBatch(self.table, parcels, self.journal.arrived, self.journal.refused)
            try:
                self.service.send(batch, self.target)
            except Fatal:
                raise
            except Rejected as error:
                self._isolate(batch.unsettled, error)
                left = []
            except Exception as error:
                left = batch.unsettled
                if left and not isinstance(error, Retry):
                    left = self._not_arrived(left)
                if len(left) < len(parcels):
                    backoff = Backoff(self.service.pacer)  # attempts count only without progress
                if left:
                    backoff.after(error)
            else:
                self.journal.arrived(dict.fromkeys(batch.unsettled))
                left = []
            parcels = self.journal.vanished(batch.vanished) + left

    def _isolate(self, parcels: Sequence[Parcel], error: Rejected) -> None:
        """Halve a refused batch until the bad rows stand alone."""
        if len(parcels) == 1:
            self.journal.refused(parcels[0], Refusal(error.reason, error.column))
            return
        middle = len(parcels) // 2
        self.deliver(parcels[:middle])
        self.deliver(parcels[middle:])

    def _not_arrived(self, parcels: list[Parcel]) -> list[Parcel]:
        """After a send of unknown outcome, settle what the target shows, and return the rest."""
        for parcel in parcels:
            parcel.in_doubt = True
        if self.lookup is None:
            return parcels
        settled_at = time.monotonic() + self.settle_seconds
        parcels = self._look(self.lookup, parcels, settled=not self.settle_seconds)
        if parcels and self.settle_seconds:
            self.service.pacer.sleep(settled_at - time.monotonic())
            parcels = self._look(self.lookup, parcels, settled=True)
        return parcels

    def _look(self, lookup: Lookup, parcels: list[Parcel], *, settled: bool) -> list[Parcel]:
        arrivals: dict[Parcel, str | None] = {}
        if lookup.history is not None:
            arrivals = _in_history(lookup, parcels)
        else:
            for chunk in chunks(parcels, LOOKUP_SIZE):
                prefixes = sorted({p.change.sync_key.rpartition("/")[0] + "/" for p in chunk})
                found = lookup.find(prefixes)
                arrivals |= _written(chunk, found)
                for parcel in chunk:
                    change = parcel.change
                    if change.op == "delete" and self._is_gone(
                        lookup, change, found, settled=settled
                    ):
                        arrivals[parcel] = None
        self.journal.arrived(arrivals)
        return [parcel for parcel in parcels if parcel not in arrivals]

    def _is_gone(
        self, lookup: Lookup, change: Change, found: Sequence[Record], *, settled: bool
    ) -> bool:
        if change.remote_id and self.service.plugin.has("fetch"):
            return _is_done(change, lookup.fetch(change.remote_id))
        shown = any((r.sync_key, r.remote_id) == (change.sync_key, change.remote_id) for r in found)
        return settled and not shown


def _written(parcels: Sequence[Parcel], found: Sequence[Record]) -> dict[Parcel, str | None]:
    """The creates and updates that these records show."""
    ids = {(record.sync_key, record.sync_hash): record.remote_id for record in found}
    arrivals = {}
    for parcel in parcels:
        change = parcel.change
        if change.op != "delete" and (change.sync_key, change.sync_hash) in ids:
            arrivals[parcel] = change.remote_id or ids[change.sync_key, change.sync_hash]
        elif change.op == "create" and (unfinished := ids.get((change.sync_key, ""))):
            parcel.resume_at(unfinished)
    return arrivals


def _in_history(lookup: Lookup, parcels: Sequence[Parcel]) -> dict[Parcel, str | None]:
    """One read settles all the new records. Edits and deletes show only by their ids."""
    new = [parcel for parcel in parcels if not parcel.change.remote_id]
    arrivals = _written(new, lookup.arrivals()) if new else {}
    if lookup.service.plugin.has("fetch"):
        for parcel in parcels:
            if remote_id := parcel.change.remote_id:
                if not _is_done(parcel.change, lookup.fetch(remote_id)):
                    # The rest most likely never left, and a write by id is harmless to repeat.
                    break
                arrivals[parcel] = remote_id
    return arrivals


def _is_done(change: Change, record: Record | None) -> bool:
    if change.op == "delete":
        return record is None or (change.release and not record.sync_key)
    return record is not None and record.sync_hash == change.sync_hash
