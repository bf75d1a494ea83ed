"""Turn the linked keys in a record's hash into the ids of the records that they lead to."""

from collections.abc import Iterator
from typing import NamedTuple

from dlt_sinks._engine.model import PLANNED
from dlt_sinks._engine.types.bound import Bound
from dlt_sinks._ledger.formats import SyncHash, read_links, spell_links
from dlt_sinks.model import Row
from dlt_sinks.values import fingerprint


class Resolved(NamedTuple):
    """The links of one record that can be written now, because the linked records exist."""

    sync_hash: SyncHash
    """The record's hash once these links are written."""
    ids: Row
    """By link column, the ids to write."""
    planned: frozenset[str] = frozenset()
    """In a dry run, the columns that also link to a record which has no real id to write."""


def resolve(bound: Bound, sync_hash: SyncHash, only_written: bool = False) -> Resolved:
    """Look up in the ledger the records that a hash links to.

    With `only_written`, a link that was still waiting for its record goes on waiting. An undo may
    be about to delete that record.
    """
    if not bound.linked:
        return Resolved(sync_hash, {})
    links: dict[str, dict[str, str]] = {}
    ids: Row = dict.fromkeys(bound.linked)
    planned, before = set(), read_links(sync_hash.links)
    for column, key, remote_id in _targets(bound, sync_hash):
        if remote_id is None or (only_written and not before[column][key]):
            digest = ""
        elif bound.load.is_dry_run and remote_id.startswith(PLANNED):
            digest = fingerprint(remote_id)[:8]  # the plugin would reject an id of this shape
            planned.add(column)
        else:
            digest = link_digest(bound, column, remote_id)
            ids[column] = [*(ids[column] or ()), remote_id]
        links.setdefault(column, {})[key] = digest
    return Resolved(sync_hash._replace(links=spell_links(links)), ids, frozenset(planned))


def link_digest(bound: Bound, column: str, remote_id: str) -> str:
    """Digest a link's payload, so that the link is written again if its field was made anew."""
    return fingerprint(bound.mapper.patch({column: [remote_id]}))[:8]


def link_state(bound: Bound, sync_hash: SyncHash) -> tuple[bool, int]:
    """Return whether a record has a link to write, and how many links wait for their rows."""
    before, now = read_links(sync_hash.links), read_links(resolve(bound, sync_hash).sync_hash.links)
    pairs = [(sent, before[c][k]) for c, keys in now.items() for k, sent in keys.items()]
    # A link to a deleted record goes with it, and needs no write.
    return any(sent and sent != was for sent, was in pairs), sum(not sent for sent, _ in pairs)


def _targets(bound: Bound, sync_hash: SyncHash) -> Iterator[tuple[str, str, str | None]]:
    """Yield each column and linked key, with the id of that key's newest record, if any."""
    for column, keys in read_links(sync_hash.links).items():
        other = bound.linked.get(column)
        known = other.ledger.records([*keys.keys() - other.leaving]) if other else {}
        for key in keys:
            yield column, key, (known[key][-1].remote_id or None) if known.get(key) else None
