"""Ask the target what it holds, and correct the ledger by it: markers beat the ledger."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from dlt_sinks.changes.markers import UNKNOWN, Owner, Stamp, read_sync_key
from dlt_sinks.changes.model import Double, Intent, Known, Rules
from dlt_sinks.delivery.lookup import LOOKUP_SIZE, Lookup
from dlt_sinks.delivery.workers import chunks
from dlt_sinks.ledger import Place
from dlt_sinks.model import Record
from dlt_sinks.sync.by_row.stage import Stage

Answer = Mapping[str, list[Record]]


@dataclass
class Survey:
    lookup: Lookup
    owner: Owner
    place: Place
    rules: Rules
    intents: Mapping[str, Mapping[int, Intent]]
    quiet_at: float
    """From when the target shows every write that we made."""
    doubles: dict[str, list[Double]] = field(default_factory=dict)

    def run(self, stage: Stage, began: float) -> None:
        """`began` is no later than the look-up's first request."""
        history = self.lookup.history
        scanned = history is not None or (self.rules.mirror and self.lookup.can_scan)
        if scanned:
            self.lookup.scan(self.owner.prefix, lambda found: stage.add_scanned(self._ours(found)))
        wanted = (key for key in stage.distinct_keys() if not key.startswith(UNKNOWN))
        for keys in chunks(wanted, LOOKUP_SIZE):
            known = self.place.records(keys)
            asked_at = began if scanned else time.time()
            answer = stage.scanned(keys) if scanned else self._find(keys)
            if asked_at < self.quiet_at and not all(
                self._agrees(key, known[key], answer[key]) for key in keys
            ):
                # This may only be lag behind our own last writes. Ask again when it cannot be.
                self.lookup.service.pacer.sleep_until(self.quiet_at)
                answer = self._find(keys)
            truth = {key: self._truth(key, known[key], answer[key]) for key in keys}
            self.place.correct({key: now for key, now in truth.items() if now != known[key]})
        self.place.withdraw((key, n) for key, numbers in self.intents.items() for n in numbers)
        if history:
            self.place.set_bookmark(history.bookmark)

    def _find(self, keys: Sequence[str]) -> Answer:
        answer = defaultdict(list)
        prefixes = [self.owner.key_prefix(key) for key in keys]
        for key, record in self._ours(self.lookup.find(prefixes)):
            answer[key].append(record)
        return answer

    def _ours(self, records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
        # A service's filter may ignore case, and so let in another stream's records.
        for record in records:
            marker = read_sync_key(record.sync_key)
            if marker and marker[0] == self.owner:
                yield marker[1], record

    def _agrees(self, key: str, known: Sequence[Known], found: Sequence[Record]) -> bool:
        """Whether the answer shows the ledger's records, with every open intent carried out."""
        stamps = {record.number: record.stamp for record in known}
        if self.lookup.is_partial:
            asked = {*map(_number, found), *self.intents.get(key, ())}
            stamps = {number: stamp for number, stamp in stamps.items() if number in asked}
        for number, intent in self.intents.get(key, {}).items():
            if intent.op == "delete":
                if any(_number(record) == number for record in found) or number in stamps:
                    return False  # an empty answer alone does not show that it is gone
            else:
                stamps[number] = intent.stamp
        ids = {record.number: record.remote_id for record in known if record.remote_id}
        return sorted(stamps.items()) == sorted(
            (_number(record), Stamp.read(record.sync_hash)) for record in found
        ) and all(ids.get(_number(r), r.remote_id) == r.remote_id for r in found)

    def _truth(self, key: str, known: Sequence[Known], found: Sequence[Record]) -> list[Known]:
        believed = {record.number: record for record in known}
        shown: defaultdict[int, dict[str | None, Record]] = defaultdict(dict)
        for record in found:
            shown[_number(record)][record.remote_id] = record
        truth = (
            self._slot(key, number, believed.get(number), shown[number])
            for number in sorted(believed.keys() | shown.keys())
        )
        return [record for record in truth if record]

    def _slot(
        self, key: str, number: int, known: Known | None, shown: dict[str | None, Record]
    ) -> Known | None:
        """The one record under a marker. Any others are noted as doubles."""
        intent = self.intents.get(key, {}).get(number)
        if known and not shown and not intent and (self._stays_deleted or self.lookup.is_partial):
            return known
        if known and known.remote_id not in shown and (record := self._by_id(key, known)):
            shown[known.remote_id] = record
        if not shown:
            return None
        ours = known.remote_id if known and known.remote_id in shown else next(iter(shown))
        stamp = Stamp.read(shown.pop(ours).sync_hash)
        if known and known.remote_id == ours and not stamp.content:
            stamp = known.stamp._replace(content="")  # someone cleared the marker: write it anew
        for remote_id in filter(None, shown):
            self._note_double(key, number, remote_id)
        return Known(number, stamp, ours, (known or intent or Known(0, stamp)).key_values)

    @property
    def _stays_deleted(self) -> bool:
        return self.rules.strategy == "append" and not self.rules.mirror

    def _by_id(self, key: str, known: Known) -> Record | None:
        record = self.lookup.fetch(known.remote_id) if known.remote_id else None
        if record is None or record.sync_key == self.owner.sync_key(key, known.number):
            return record
        # With no marker, one that we made is still ours, and one that we adopted was let go.
        if record.sync_key or known.stamp.adopted:
            return None
        return Record(record.remote_id, "", "")

    def _note_double(self, key: str, number: int, remote_id: str) -> None:
        record = self.lookup.fetch(remote_id)
        if record or not self.lookup.service.plugin.has("fetch"):
            untouched = bool(record and record.untouched)
            self.doubles.setdefault(key, []).append(Double(number, remote_id, untouched))


def _number(record: Record) -> int:
    return int(record.sync_key.rpartition("/")[2])
