"""Tracking by markers: each record names its key and its content, and the target can be searched.

Markers beat the ledger. So every run first asks the target, and corrects the ledger by the answer.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from dlt_sinks._definition.listing import unqualified
from dlt_sinks._engine.lookup import Lookup
from dlt_sinks._engine.mapping.cells import is_never_written
from dlt_sinks._engine.pages import LISTS, chunks
from dlt_sinks._engine.rules.writes import PlannedWrite
from dlt_sinks._engine.scratch.stage import Stage
from dlt_sinks._engine.sending.changes import ChangeMaker
from dlt_sinks._engine.sending.record_journal import RecordJournal, read_back_for
from dlt_sinks._engine.service import LOOKUP_SIZE
from dlt_sinks._engine.strategies.tracking import ownership
from dlt_sinks._engine.strategies.tracking.correction import Correction, Questions, scan_into
from dlt_sinks._engine.types.bound import Bound, Tracking
from dlt_sinks._engine.types.facts import Facts, Staged
from dlt_sinks._engine.types.journal import Journal, Refuse
from dlt_sinks._ledger.formats import LedgerRecord, Owner, SyncHash, marked_key
from dlt_sinks.model import Record


class Extent(NamedTuple):
    """How much of the target a run looks at."""

    everything: bool
    """Every record is compared, and not only those of the load's keys and the keys in doubt."""
    scans: bool
    values: bool
    """A scan reads the records' values too."""
    stale: frozenset[str] = frozenset()
    """The keys whose records are asked for by id, if the answer does not show them."""


@dataclass(frozen=True, kw_only=True)
class Markers(Tracking):
    """Finds records by searching for their markers."""

    can_scan: bool
    can_fetch: bool
    finds_values: bool
    fetches_values: bool
    compares_copies: bool
    """It can read a record's values, and cannot tell who has touched the record."""

    writes_markers = True
    keeps_rows = True
    looks_up = True

    def hash_parts(self, bound: Bound) -> Mapping[str, str]:
        return {"by": bound.by} if bound.disposition.keys_are_rows else {}

    def inherited_stream(self, bound: Bound, rows: Staged) -> str | None:
        """Return the stream's name from before it had a project, if its records bear that."""
        ledger = bound.ledger
        if not (bound.exists and ledger.is_empty() and (bare := ownership.projectless_self(bound))):
            return None
        bound.wait_until_quiet(ledger.opened_at)
        lookup = self.lookup(bound)
        if (
            lookup
            and lookup.can_scan
            and ownership.owns_projectless(bound, bare, rows.stage, lookup)
        ):
            return bare.stream
        return None

    def recover(self, bound: Bound, rows: Staged) -> Facts:
        if bound.is_rekeyed:
            file_apart(bound)
        intents = bound.ledger.intents()
        return Facts(was_empty=bound.ledger.is_empty(), intents=intents, doubts=intents)

    def reconcile(self, bound: Bound, rows: Staged, facts: Facts) -> Facts:
        ledger = bound.ledger
        if not bound.exists:
            return facts
        # A fresh ledger knows nothing of a run that has just ended elsewhere.
        bound.wait_until_quiet(ledger.opened_at)
        is_full = facts.only_keys is None
        extent = self.extent(bound, rows, facts) if is_full else self.short_extent(bound)
        began = time.time()
        lookup = self.lookup(
            bound, None if extent.everything or facts.was_empty else ledger.bookmark
        )
        if lookup:
            ownership.check_successor(bound, lookup)
            ownership.check_trial(bound, partial(ownership.holds_by_markers, lookup))
            facts = self._correct(bound, rows, replace(facts, doubts={}), lookup, extent, began)
        elif facts.was_empty and bound.source.rows:
            ownership.check_unreadable(bound, rows.stage)
        ownership.check_ledger_lasts(bound, can_look=lookup is not None)
        return facts

    def extent(self, bound: Bound, rows: Staged, facts: Facts) -> Extent:
        """Return how much this run looks at. It may first wait for the target to catch up."""
        enforces = bool(bound.fields.enforced)
        everything = bound.rules.reaches_all or bound.is_rekeyed or enforces or bool(bound.partners)
        # After a change of key, a search by the new markers would find no values for the log.
        values = enforces or (bound.is_rekeyed and bool(bound.options.keep_days))
        return Extent(everything, scans=everything, values=values)

    def short_extent(self, bound: Bound) -> Extent:
        """Do as `extent`, for a run between two full looks."""
        return Extent(everything=False, scans=False, values=False)

    def lookup(self, bound: Bound, since: str | None = None) -> Lookup | None:
        """Return a way to ask the target for its markers. A history is read `since` a bookmark."""
        return Lookup(
            service=bound.service,
            target=bound.target,
            can_scan=self.can_scan,
            can_fetch=self.can_fetch,
        )

    def look_up(self, bound: Bound, facts: Facts, keys: set[str]) -> Facts:
        if not facts.lookup or facts.saw_all:
            return facts
        new = keys.difference(facts.findings.all_keys() if facts.findings else ())
        return self._correct_more(bound, facts, facts.lookup, filter(bound.ledger.owns, new), False)

    def look_up_all(self, bound: Bound, facts: Facts) -> Facts:
        if not (facts.lookup and facts.lookup.can_scan) or facts.saw_all:
            return facts
        return self._correct_more(bound, facts, facts.lookup, bound.ledger.keys(), True)

    def read_values(self, bound: Bound, writes: Sequence[PlannedWrite]) -> Iterator[Record]:
        left = {str(write.remote_id): write for write in writes}
        # A record that is being adopted has no marker to find it by.
        adopts = any(is_never_written(SyncHash.read(w.hash_before or "")) for w in left.values())
        if self.finds_values and not adopts:
            prefixes = list(dict.fromkeys(bound.owner.key_prefix(w.key) for w in left.values()))
            found = bound.service.find(bound.target, prefixes, values=True)
            yield from (one for one in found if left.pop(str(one.remote_id), None))
        if self.fetches_values:
            yield from bound.fetch(left).values()

    def journal(
        self, bound: Bound, stage: Stage, facts: Facts, refuse: Refuse, has_writes: bool
    ) -> Journal:
        if bound.is_new and bound.exists:
            lookup = self.lookup(bound)
        else:
            lookup = facts.lookup and replace(facts.lookup, target=bound.target)
        maker = ChangeMaker(bound, facts.intents)
        ask = lookup.arrived if lookup else None
        return RecordJournal(bound, maker, refuse, ask, read_back_for(bound))

    def unsent_hash(self, sync_hash: str) -> str:
        return str(SyncHash.read(sync_hash)._replace(unsent="1"))

    def _correct(
        self, bound: Bound, rows: Staged, facts: Facts, lookup: Lookup, extent: Extent, began: float
    ) -> Facts:
        """Correct the ledger for the load's keys, for those in doubt, and for the `extent`."""
        ledger, findings = bound.ledger, bound.workspace.new_findings()
        saw_all, scanned = False, 0
        if lookup.can_scan and (extent.scans or facts.was_empty):
            # For a fresh ledger, a scan that ends soon enough is cheaper than asking for each key.
            most = None if extent.scans else max(2 * len(rows.stage.entries), LOOKUP_SIZE)
            scanned = scan_into(findings, bound, lookup, extent.values, most)
            saw_all = scanned != most
            others = _other_owners(bound, rows.stage, lookup, facts.was_empty and not scanned)
            facts = replace(facts, other_owners=others)
        # If the scan was whole and the ledger is empty, only the records that it found can differ.
        if not (saw_all and facts.was_empty):
            findings.add_keys(_keys_to_check(rows.stage, facts))
        findings.add_keys(chain(facts.intents, ledger.watched()))
        findings.add_keys(ledger.keys() if extent.everything else ())
        correction = Correction(self._questions(bound, lookup), facts.intents, extent.stale)
        correction.run(findings, began, saw_all)
        if lookup.can_scan and not saw_all and correction.suspects_former_key(findings, scanned):
            findings.add_keys(ledger.keys())
            began, saw_all = time.time(), True
            scan_into(findings, bound, lookup)
            correction.run(findings, began, saw_all)
        facts = replace(facts, lookup=lookup, findings=findings, duplicates=correction.duplicates)
        return correction.added_to(facts, saw_all)

    def _correct_more(
        self, bound: Bound, facts: Facts, lookup: Lookup, keys: Iterable[str], scans: bool
    ) -> Facts:
        findings, began = bound.workspace.new_findings(), time.time()
        findings.add_keys(keys)
        if scans:
            scan_into(findings, bound, lookup)
        correction = Correction(self._questions(bound, lookup))
        correction.run(findings, began, scans)
        return correction.added_to(facts, scans)

    def _questions(self, bound: Bound, lookup: Lookup) -> Questions:
        return Questions(bound, lookup, self.compares_copies)


def _keys_to_check(stage: Stage, facts: Facts) -> Iterable[str]:
    """Return the load's keys or, between two full looks, those of its changed rows."""
    only = facts.only_keys
    return chain.from_iterable(stage.entries.key_pages()) if only is None else only


def _other_owners(bound: Bound, stage: Stage, lookup: Lookup, is_first: bool) -> frozenset[Owner]:
    """Search the target for other owners, on a first run or for partners that are not known."""
    neighbours = bound.stream.neighbours(bound.ledger) if bound.partners else ()
    # A former stream that is still in syncs.yml may hold these records under its own table's name.
    ended = (
        s for s in bound.table.former_streams if unqualified(s) not in bound.load.listing.streams
    )
    known = {*(owner.stream for owner in neighbours), *ended}
    if not (bound.source.rows and (is_first or bound.partners - known)):
        return frozenset()
    found = ownership.overlap(bound, stage, lookup)
    if is_first:
        ownership.check_markers(bound, stage, found)
    return frozenset(found.keys)


def file_apart(bound: Bound) -> None:
    """Prefix the ledger keys of the records that were written under other key columns.

    An old key is then never taken for a new one with the same text. See `foreign_key`.
    """
    ledger = bound.ledger
    moves: dict[str, list[LedgerRecord]] = {}
    for keys in chunks(ledger.keys(), LISTS.page_size):
        for key, records in ledger.records(keys).items():
            moves.setdefault(key, [])
            for one in records:
                moves.setdefault(bound.filed_key(marked_key(key), one.sync_hash), []).append(one)
    ledger.correct(moves)
