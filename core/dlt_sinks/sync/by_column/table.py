"""Digest the load, join it with the ledger, then read it again and send what differs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import pyarrow as pa

from dlt_sinks.changes.diff import diff
from dlt_sinks.changes.markers import KEYED, POSITION, UNKNOWN
from dlt_sinks.changes.model import Refusal, Rules
from dlt_sinks.changes.rows import Mapper
from dlt_sinks.columnar import python_rows
from dlt_sinks.delivery.workers import chunks
from dlt_sinks.errors import ConfigError
from dlt_sinks.ledger import Held
from dlt_sinks.model import Row
from dlt_sinks.reports import TableReport
from dlt_sinks.sync.by_column import cargo
from dlt_sinks.sync.by_column.batch import Cargo
from dlt_sinks.sync.by_column.courier import Courier
from dlt_sinks.sync.by_column.entries import ColumnMapper
from dlt_sinks.sync.by_column.receipts import Receipts, new_receipt, packed, rows_sent, unpacked
from dlt_sinks.sync.by_column.stage import STEPS, Stage
from dlt_sinks.sync.site import Site
from dlt_sinks.sync.table import TableSync

_CHUNK = 5000
_SPARSE = 5  # a ledger this many times the load's size is asked by key, not read whole
_NO_STEPS = pa.RecordBatch.from_pylist([], STEPS)


class ColumnSync(TableSync):
    def __init__(self, site: Site, report: TableReport) -> None:
        super().__init__(site, report)
        if site.rules.create_only:
            raise ConfigError("`create_only` cannot be used: each message holds the whole row.")
        self._mapper = ColumnMapper(
            Mapper(site.service.plugin, site.table, site.rules, site.target)
        )
        self._source = site.source.batches()
        self._lane = site.place.lane("")
        self._receipts = Receipts(site, self._lane)
        self._last_receipt: str | None = None
        self._retried: list[cargo.Placed] = []
        self._held_ids: dict[int, str] = {}
        self._replaced: list[str] = []
        self._refusals: dict[int, Refusal] = {}

    @cached_property
    def _stage(self) -> Stage:
        return Stage()

    @property
    def _is_staged(self) -> bool:
        """A load of rows that are known by position needs no stage."""
        return "_stage" in vars(self)

    def close(self) -> None:
        if self._is_staged:
            self._stage.close()

    def _recover(self) -> None:
        site, lane, receipts = self.site, self._lane, self._receipts
        self._last_receipt = last = receipts.last() if site.place.address else None
        agrees = receipts.settle(last)
        resync = site.options.resync and lane.resynced_load != site.rules.load_id
        if not (agrees or resync or (self._mapper.by_position and not lane.open_shipment())):
            raise receipts.disagreement(last)
        if not agrees:
            receipts.doubt()
        self._record_arrivals()
        if resync:
            site.place.doubt_all()
        if resync or not agrees:
            lane.set(receipt=last or lane.receipt, resynced_load=site.rules.load_id * resync)
        self._sent = rows_sent(lane.receipt, site.rules.load_id)

    def _plan(self) -> None:
        site, mapper = self.site, self._mapper
        if not mapper.has_keys:
            mapper.by_row.check_keyless()
        held = [] if site.rules.mirror else list(site.place.quarantine)
        if not mapper.by_position:
            self._stage_rows(cover_unknown=any(one.key.startswith(UNKNOWN) for one in held))
        if held:
            self._stage_retries(held)
        if self._is_staged:
            self._stage_records()
            self._stage_steps()
        if mapper.by_position:
            whole = not site.rules.hard_delete
            count = self._source.count() - self._sent if whole else sum(map(len, self._unsent()))
            self.outline.ops["create"] += count

    def _rows(self) -> Iterator[cargo.Placed]:
        return cargo.placed(self.site.service.pacer.until_stopped(self._source))

    def _stage_rows(self, cover_unknown: bool) -> None:
        entries = (self._mapper.entries(r, cargo.positions(at, r)) for at, r in self._rows())
        self._stage.add("entries", entries)
        if cover_unknown:
            keys = (self._mapper.unknown_keys(rows) for _, rows in self._rows())
            self._stage.add("covered", (pa.record_batch({"key": column}) for column in keys))

    def _stage_retries(self, held: list[Held]) -> None:
        """Ahead of the load's rows, the quarantined ones that it does not replace."""
        covered = self._stage.covered([one.key for one in held])
        # A row of this very load, if the batch that refused it never arrived.
        ours = f"{POSITION}{self.site.rules.load_id}-"
        again = [one.key for one in held if one.key.startswith(ours)]
        covered |= {key for key in again if int(key.removeprefix(ours)) >= self._sent}
        self._replaced = [one.id for one in held if one.key in covered]
        retries = [(one, one.row) for one in held if one.row and one.key not in covered]
        start, entries = -len(retries), []
        for chunk in chunks(retries, _CHUNK):
            rows = self._source.from_rows([row for _, row in chunk])
            by_position = [f"{POSITION}{one.id.replace('/', '-')}" for one, _ in chunk]
            keys = pa.array(by_position) if self._mapper.by_position else None
            entries.append(self._mapper.entries(rows, cargo.positions(start, rows), keys))
            self._retried.append((start, rows))
            self._held_ids |= {start + index: one.id for index, (one, _) in enumerate(chunk)}
            start += len(chunk)
        self._stage.add("entries", entries)

    def _stage_records(self) -> None:
        records, stage = self.site.place.bulk, self._stage
        sparse = not self.site.rules.mirror and records.outnumber(_SPARSE * stage.count("entries"))
        pages = map(records.of, stage.keys()) if sparse else records.all()
        known = pa.schema(list(STEPS)[:3])
        stage.add("known", (pa.record_batch(list(page), known) for page in pages if page[0]))

    def _stage_steps(self) -> None:
        stage, outline = self._stage, self.outline
        outline.unchanged = stage.decide_single_rows(self.site.rules)
        # Any record could be that of a row whose key is unknown, so none counts as absent.
        unknown = stage.count(f"odd WHERE key ^@ '{UNKNOWN}'")
        steps = self._odd_steps(replace(self.site.rules, keep_absent=bool(unknown)))
        stage.add("steps", (pa.RecordBatch.from_pylist(c, STEPS) for c in chunks(steps, _CHUNK)))
        counts = stage.op_counts()
        outline.ops = Counter({op: counts.get(op, 0) for op in ("create", "update", "delete")})

    def _odd_steps(self, rules: Rules) -> Iterator[Row]:
        for key, entries, records in self.site.service.pacer.until_stopped(self._stage.odd_keys()):
            decision = diff(key, entries, records, rules)
            self.outline.add(decision)
            for entry in decision.refused:
                if entry.refusal and not key.startswith(UNKNOWN):
                    self._refusals[entry.position] = entry.refusal
                yield {"key": key, "position": entry.position, "op": "refuse"}
            # The service knows only keys, so a delete is sent once, when a key's last record goes.
            left = {*(r.number for r in records), *(step.number for step in decision.steps)}
            for step in decision.steps:
                row = {"key": key, "number": step.number, "position": step.position}
                if step.op != "delete":
                    yield {**row, "op": step.op, "stamp": str(step.stamp)}
                    continue
                left.remove(step.number)
                yield {**row, "op": "forget" if left or not key.startswith(KEYED) else "delete"}

    def _forget_replaced(self) -> None:
        self.site.place.quarantine.remove(self._replaced)

    def _provision(self) -> None:
        site = self.site
        is_new = site.place.address is None
        site.provision()
        self._mapper = ColumnMapper(replace(self._mapper.by_row, target=site.target))
        if is_new:
            self._last_receipt = self._receipts.last()
            self._lane.set(receipt=self._last_receipt or "")

    def _send(self) -> None:
        site, lane = self.site, self._lane
        courier = Courier(site, self._mapper, self._receipts, self.report, self._held_ids)
        safe = self._last_receipt is not None or site.service.plugin.description.idempotent
        self.report.at_least_once = bool(site.place.address and not safe)
        if self._last_receipt == "" or (self._last_receipt and not self.outline.ops.total()):
            # Receipts expire. A fresh one makes the lack of one mean something.
            lane.set(receipt=lane.receipt or new_receipt(site.rules.load_id, 0))
            courier.renew(Cargo(_NO_STEPS, None))
        if self._is_staged:
            self._hold_refused(courier)
        for batch in cargo.batched(self._cargo(), site.options.batch_size):
            courier.deliver(batch)
        if self._is_staged:
            for steps in self._stage.steps("forget"):
                lane.note(packed(steps) or b"")
        self._record_arrivals()

    def _with_rows(self, *ops: str) -> Iterator[Cargo]:
        return cargo.with_rows(self._stage.steps(*ops), chain(self._retried, self._rows()))

    def _hold_refused(self, courier: Courier) -> None:
        for part in self._with_rows("refuse"):
            places, rows = part.steps["position"].to_pylist(), python_rows(part.rows)
            refusals = [
                self._refusals.get(position) or self._mapper.refusal(row)
                for position, row in zip(places, rows, strict=True)
            ]
            courier.hold(part, dict(enumerate(refusals)))

    def _cargo(self) -> Iterator[Cargo]:
        if self._is_staged:
            yield from self._with_rows("create", "update")
            yield from (Cargo(steps, None) for steps in self._stage.steps("delete"))
        if self._mapper.by_position:
            yield from self._unsent()

    def _unsent(self) -> Iterator[Cargo]:
        for part in cargo.every_row(self._rows(), first=self._sent):
            yield part.filter(self._mapper.to_send(part.rows))

    def _record_arrivals(self) -> None:
        """Move the arrived batches into the records, in key order, which a B-tree takes fastest."""
        arrived = (steps for blob in self._lane.arrived_steps() for steps in unpacked(blob))
        if (first := next(arrived, None)) is not None:
            records = self.site.place.bulk
            for number, stamps, gone in self._stage.by_key(chain([first], arrived)):
                records.put(number, stamps)
                records.delete(number, gone)
        self._lane.forget_arrived()
