"""Find the records of rows that had no key, now that the table has gained a key or a column."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from dlt_sinks._engine.pages import LISTS, Page, chunks
from dlt_sinks._engine.scratch.stage import Stage
from dlt_sinks._engine.steps.compared import FormerColumns
from dlt_sinks._engine.steps.moves import Keying, Mover, by_content, sample_of
from dlt_sinks._engine.types.bound import Bound
from dlt_sinks._ledger.formats import CONTENT, POSITION, SyncHash, without_kind
from dlt_sinks.model import source_columns

Waiting = dict[str, list[str]]
"""The ledger's keys of the records that wait for their rows, by what each row will be known by."""

_MOST_NEW_COLUMNS = 10


def follow_keyless(mover: Mover, saw_all: bool) -> bool:
    """Move the ledger's records of rows that had no key to those rows' present keys.

    Return whether any record is left whose key could not be worked out.
    """
    bound = mover.bound
    # An append with a stored definition recognises its earlier rows, which stay as they were.
    knows_columns = bound.ledger.definition or bound.definition.former_columns
    may_guess = saw_all and not (bound.rules.appends and knows_columns)
    for keying in _former_contents(bound, mover.stage) if may_guess else ():
        mover.move(keying)
    strays = bound.ledger.keyless_keys()
    if not bound.table.key:
        strays = [key for key in strays if key.startswith(POSITION)]
    if not strays:
        return False
    by_key, by_row = _by_key_fields(bound, strays), _by_row_digest(bound, strays)
    keys = partial(bound.keys.by_columns, columns=bound.table.key)
    # Each pass gives a row one record, and several may have been made from equal rows.
    while by_key and mover.move(partial(_take, by_key, keys)):
        pass
    columns = [None, *bound.edit.known_columns]
    while any(mover.move(partial(_take, by_row, partial(_digests, bound, c))) for c in columns):
        pass
    if bound.rules.mirror:
        # A record that is deleted under its key comes back if its row does.
        mover.refile([(old, key) for key, waiting in by_key.items() for old in waiting[:1]])
    return bool(set(bound.ledger.keyless_keys()).difference(*by_key.values()))


def follow_keyless_in_ledger(mover: Mover) -> bool:
    """Move keyless records to their rows' keys, for a target with no markers to rewrite.

    Return whether any keyless record is left.
    """
    bound = mover.bound
    for columns in (None, [c.name for c in bound.table.columns], *bound.edit.known_columns):
        mover.move(by_content(bound, columns))
    return bool(bound.ledger.keyless_keys())


def _take(waiting: Waiting, names: Keying, rows: Page) -> list[str | None]:
    """For each row, pop the next key in `waiting` under the row's name, or give `None`."""
    return [waiting[name].pop(0) if name and waiting.get(name) else None for name in names(rows)]


def _digests(bound: Bound, columns: Sequence[str] | None, rows: Page) -> list[str | None]:
    return [key and without_kind(key) for key in by_content(bound, columns)(rows)]


def _by_key_fields(bound: Bound, strays: Sequence[str]) -> Waiting:
    """Group keyless records by the key that their fields in the target give them.

    The result is empty unless all of the key's columns are sent. It is empty for an append too,
    where a record with the row's key may hold an earlier version that must stay as it is.
    """
    table, found = bound.table, defaultdict[str, list[str]](list)
    for keys in chunks(
        strays if bound.sends_key and not bound.rules.appends else (), LISTS.page_size
    ):
        known = bound.ledger.records(keys).items()
        ids = {one.remote_id: key for key, records in known for one in records if one.remote_id}
        held = {id_: one.row for id_, one in bound.fetch(ids).items() if one.row is not None}
        rows = LISTS.adopt(list(map(bound.mapper.row_of, held.values())))
        for id_, key in zip(held, bound.keys.by_columns(rows, table.key), strict=True):
            if key and ids[id_] not in found[key]:
                found[key].append(ids[id_])
    return found


def _by_row_digest(bound: Bound, strays: Sequence[str]) -> Waiting:
    found = defaultdict(list)
    for keys in chunks(strays, LISTS.page_size):
        for key, records in bound.ledger.records(keys).items():
            found[records[0].sync_hash.row or without_kind(key)].append(key)
    return found


def _former_contents(bound: Bound, stage: Stage) -> list[Keying]:
    """Return functions that give a keyless table's rows the keys from before its columns changed.

    An appended record's hash has a signature of its columns. For other records the columns are
    guessed, and the best guess counts only if most records need it.
    """
    ledger, strays = bound.ledger, list(_unloaded_content_keys(bound, stage))
    pages = map(ledger.hashes_of, chunks(strays if bound.rules.appends else (), LISTS.page_size))
    signatures = {SyncHash.read(text).cols for _, _, texts in pages for text in texts}
    signed = filter(None, map(FormerColumns(bound).of, sorted(signatures - {""})))
    keyings = [by_content(bound, columns) for columns in signed]
    needs_guess = 2 * len(strays) > ledger.count() and not (signatures and "" not in signatures)
    if not (needs_guess and (sample := sample_of(stage))):
        return keyings

    def score(keying: Keying) -> int:
        keys = set(ledger.hashes_of([key for key in keying(sample.rows) if key])[0])
        return len(keys - stage.entries.loaded(keys))

    best = max((by_content(bound, columns) for columns in _guesses(bound)), key=score)
    return [*keyings, best] if 2 * score(best) > min(len(strays), len(sample)) else keyings


def _guesses(bound: Bound) -> Iterator[list[str] | None]:
    """Yield lists of columns: the known ones, then today's without the last few or any one."""
    yield from (None, *bound.definition.former_columns)
    sent, every = [c.name for c in bound.table.columns], source_columns(bound.source.columns)
    for now in [sent] if sent == every else [sent, every]:
        yield from (now[: len(now) - n] for n in range(min(_MOST_NEW_COLUMNS, len(now))))
        yield from ([name for name in now if name != new] for new in now)


def _unloaded_content_keys(bound: Bound, stage: Stage) -> Iterator[str]:
    keys = filter(lambda key: key.startswith(CONTENT), bound.ledger.keys())
    for page in chunks(keys, LISTS.page_size):
        yield from set(page) - stage.entries.loaded(page)
