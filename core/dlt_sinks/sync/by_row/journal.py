"""Turn steps into changes, and record what becomes of each in the ledger and the report."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from dlt_sinks.changes.markers import Owner, without_kind
from dlt_sinks.changes.model import Intent, Known, Refusal, Step
from dlt_sinks.changes.rows import Mapper
from dlt_sinks.delivery.batch import Arrivals, Parcel
from dlt_sinks.errors import Fatal, Rejected
from dlt_sinks.ledger import Held, Place, codec
from dlt_sinks.model import Change
from dlt_sinks.reports import TableReport
from dlt_sinks.secrets import Secrets
from dlt_sinks.sync.by_row.stage import Stage
from dlt_sinks.values import digest


@dataclass
class Journal:
    mapper: Mapper
    owner: Owner
    stage: Stage
    place: Place
    report: TableReport
    secrets: Secrets
    earlier: Mapping[str, Mapping[int, Intent]]
    """The intents that an earlier run left open."""
    late_seconds: float
    """How long after we gave up on it a request may still be carried out."""
    can_ask: bool
    _counting: threading.Lock = field(default_factory=threading.Lock)

    def parcels(self, steps: Iterable[Step]) -> list[Parcel]:
        parcels = []
        for step in steps:
            try:
                parcels.append(self._parcel(step))
            except Rejected as error:  # a `create_only` column, which only a create maps
                self.hold([(step.key, step.position, self.mapper.refusal(error))])
        return parcels

    def leaving(self, parcels: Sequence[Parcel]) -> None:
        if self.can_ask:
            again = [p.step.key for p in parcels if p.in_doubt and p.step.op == "create"]
            self.place.watch(again, until=time.time() + self.late_seconds)
        self.place.open(
            {
                p.slot: Intent(p.step.op, p.step.stamp, p.change.delivery_id, p.key_values)
                for p in parcels
                if not p.step.double
            }
        )

    def arrived(self, arrivals: Arrivals) -> None:
        self.place.settle(
            {p.slot: _left_by(p, id_) for p, id_ in arrivals.items() if not p.step.double}
        )
        ops = [parcel.step.op for parcel in arrivals]
        with self._counting:
            self.report.created += ops.count("create")
            self.report.updated += ops.count("update")
            self.report.deleted += ops.count("delete")

    def refused(self, parcel: Parcel, refusal: Refusal) -> None:
        step = parcel.step
        if step.double:
            self.report.doubles.append(str(step.remote_id))
            return
        refusal = self.mapper.refusal(Rejected(*refusal))
        self.hold([(step.key, step.position, refusal)], step.key_values)
        if not parcel.in_doubt:
            self.place.withdraw([parcel.slot])

    def vanished(self, parcels: Sequence[Parcel]) -> list[Parcel]:
        rules = self.mapper.rules
        if rules.strategy == "append" and not rules.mirror:  # then it stays deleted
            self.place.settle({parcel.slot: _left_by(parcel, None) for parcel in parcels})
            with self._counting:
                self.report.unchanged += len(parcels)
            return []
        self.place.settle(dict.fromkeys(parcel.slot for parcel in parcels))
        return self.parcels(
            p.step._replace(op="create", remote_id=None, stamp=p.step.stamp._replace(adopted=False))
            for p in parcels
        )

    def hold(
        self, refused: Sequence[tuple[str, int | None, Refusal]], key_values: str = "{}"
    ) -> None:
        """Quarantine the row at each position; with no position, the delete of the key."""
        self.place.quarantine.add(self._held(*one, key_values) for one in refused)
        with self._counting:
            self.report.rejected += len(refused)

    def _held(self, key: str, position: int | None, refusal: Refusal, key_values: str) -> Held:
        refusal = refusal._replace(reason=self.secrets.hide(refusal.reason))
        if position is None:
            return Held(f"delete/{key}", key, None, codec.loads(key_values), refusal)
        row, held_id = self.stage.row(position)
        held_id = held_id or f"{self.mapper.rules.load_id}/{position:012}"
        return Held(held_id, key, row, self.mapper.key_values(row), refusal)

    def _parcel(self, step: Step) -> Parcel:
        payload = None
        if step.position is None:
            key = codec.loads(step.key_values)
        else:
            row, _ = self.stage.row(step.position)
            key = self.mapper.key_values(row)
            if step.op != "delete":
                payload = self.mapper.payload(row, creating=step.op == "create")
                if payload is None:
                    raise Fatal("`map_row` kept a row, then dropped it. The hook must be pure.")
        sync_key = self.owner.sync_key(step.key, step.number)
        sync_hash = str(step.stamp)
        earlier = None if step.double else self.earlier.get(step.key, {}).get(step.number)
        if (
            earlier
            and earlier.op == step.op
            and (step.op == "delete" or earlier.stamp == step.stamp)
        ):
            delivery_id = earlier.delivery_id
        else:
            place = f"{self.place.address}\n{self.mapper.rules.load_id}\n{sync_key}"
            delivery_id = digest(f"{place}\n{step.op}\n{sync_hash}\n{step.remote_id}")
        change = Change(
            op=step.op,
            key=key,
            payload=payload,
            idempotency_key=without_kind(step.key),
            delivery_id=delivery_id,
            remote_id=step.remote_id,
            sync_key=sync_key,
            sync_hash=sync_hash,
            release=step.op == "delete" and step.stamp.adopted,
        )
        return Parcel(step, change, codec.dumps(key), in_doubt=earlier is not None)


def _left_by(parcel: Parcel, remote_id: str | None) -> Known | None:
    step = parcel.step
    if step.op == "delete":
        return None
    return Known(step.number, step.stamp, remote_id or step.remote_id, parcel.key_values)
