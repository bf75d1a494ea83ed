"""Keep a late write from undoing a newer one: that of an old load, or one that was given up on.

While a load is unfinished, each newer one notes its keys in the ledger, and the old one then leaves
those alone. A key whose write had an unknown outcome is watched, and its newest row is kept.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING

from dlt_sinks._engine.model import Load, TableLoad
from dlt_sinks._engine.pages import chunks
from dlt_sinks._ledger.formats import KEYED, SyncHash
from dlt_sinks._ledger.stream import OUTDATED, Stream
from dlt_sinks.model import Row

if TYPE_CHECKING:
    from dlt_sinks._engine.binding import TableBinding
    from dlt_sinks._engine.stage import Stage

_ALL, _SCOPE = "*", "s-"
_PAGE = 10_000
_WATCH_SECONDS = 900


def as_far_as_it_stands(source: TableLoad, load: Load, stream: Stream) -> TableLoad:
    """Return a table's load without what newer loads have replaced as a whole."""
    rules, number = source.rules, stream.loads.number(load.id)
    ledger = stream.latest_tables().get(source.name)
    if number is None or ledger is None or not (source.rows or rules.mirror):
        return source
    idle = replace(source, rows=None, rules=replace(rules, mirror=False, sweeps=False))
    if number == OUTDATED:
        # Nobody knows which keys the newer loads had. But they read all that a cursor passed.
        if rules.mirror or rules.has_cursor or rules.validity:
            return idle
        if rules.merges and source.primary_key:
            rules = replace(rules, strategy="insert-only")
        rules = replace(rules, sweeps=False)
    elif not (newer := list(islice(ledger.newer_keys(number), _PAGE))):
        return source
    elif {_ALL, f"{_ALL}{stream.partition}"}.intersection(newer):  # these sort first
        return idle
    return replace(source, rules=replace(rules, is_late=True))


def leave_newer_keys(binding: "TableBinding", stage: "Stage") -> None:
    """Take the keys and scopes that newer loads have had their say on out of a late load."""
    number = binding.stream.loads.number(binding.load.id) if binding.rules.is_late else None
    if number and (binding.rules.merges or binding.rules.mirror):
        stage.leave_out(binding.ledger.newer_keys(number), _SCOPE)


def note_keys(binding: "TableBinding", stage: "Stage") -> None:
    """Tell the older loads that are unfinished, if there are any, what this one is to write."""
    rules, loads = binding.rules, binding.stream.loads
    number = loads.number(binding.load.id)
    if not (number and loads.any_older(number, binding.table.name)):
        return
    keys: Iterable[str] = [f"{_ALL}{rules.partition}"]
    if rules.sweeps_by_scope or not rules.reaches_all:
        scopes = (_SCOPE + scope for page in stage.key_pages("scopes") for scope in page)
        keys = chain(chain.from_iterable(stage.key_pages()), scopes)
    for chunk in chunks(keys, _PAGE):
        binding.ledger.put_newer(chunk, number)


def watch(binding: "TableBinding", writes: Iterable[tuple[str, str, SyncHash]]) -> None:
    """Have later runs look at these keys, since a request that we gave up on may yet land.

    Args:
        writes: The key, op and hash of each such request.
    """
    seconds = max(binding.options.timeout + binding.settings.doubt_seconds, _WATCH_SECONDS)
    contents = ((key, "" if op == "delete" else one.content) for key, op, one in writes)
    binding.ledger.watch(contents, until=time.time() + seconds)


def drop_rows(binding: "TableBinding", stage: "Stage", overtaken: Collection[str]) -> None:
    """Forget the kept rows of the watched keys that this load removes, or another has written."""
    if watched := {key for key in binding.ledger.watched() if key.startswith(KEYED)}:
        gone = {write.key for write in stage.planned("op = 'delete'") if not write.duplicate}
        gone |= watched if binding.rules.has_last_word else set(overtaken)
        binding.ledger.put_versions((key, {}) for key in watched & gone)


def needless_retries(binding: "TableBinding", overtaken: set[str]) -> set[str]:
    """Return the keys whose kept or quarantined rows are not to be sent."""
    needless = set() if binding.rules.appends else overtaken
    if binding.enforced or not binding.plugin.can_look:
        return needless
    return needless | (binding.ledger.undisturbed() - binding.quarantined_keys)


def keep_rows(binding: "TableBinding", stage: "Stage", outdated: Iterable[str]) -> None:
    """Keep the rows that a later run may have to write again without their source.

    Those are the newest of each watched key and, for the policy `always`, of every key.
    """
    ledger, rules = binding.ledger, binding.rules
    ledger.end_watches(looked_at=binding.load.started_at)
    watched = [key for key in ledger.watched() if key.startswith(KEYED)]
    if watched:
        ledger.stamp_watches(watched)
    keeps_all = bool(binding.enforced) and not rules.mirror
    if keeps_all:
        ledger.put_versions((key, {}) for key in outdated)
    if rules.strategy != "append":
        for keys in stage.key_pages() if keeps_all else filter(None, [watched]):
            ledger.put_versions(stage.rows_of(k for k in keys if k.startswith(KEYED)).items())
    if rules.partition.total == 1:
        ledger.forget_versions(but=watched, only_gone=keeps_all)


def kept_rows(binding: "TableBinding", stage: "Stage") -> Iterator[list[Row]]:
    """Yield the kept rows of the keys on which nothing else has a word, a page at a time."""
    ledger = binding.ledger
    if binding.rules.reaches_all or binding.is_rekeyed or not binding.source.is_known:
        return
    for page in chunks(ledger.keys() if binding.enforced else ledger.watched(), _PAGE):
        keys = {key for key in page if key.startswith(KEYED)} - binding.quarantined_keys
        keys -= stage.among(keys, "entries", "covered", "newer")
        if rows := list(filter(None, ledger.versions(sorted(keys)))):
            yield rows
