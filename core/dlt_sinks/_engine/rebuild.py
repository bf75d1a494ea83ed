"""Rebuild a table's records from its log, for a sink that has `read_log`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

from dlt_sinks._engine.binding import TableBinding
from dlt_sinks._engine.identify import Mapper
from dlt_sinks._engine.pages import LISTS, Scratch, chunks, fingerprint_each
from dlt_sinks._engine.stage import Stage
from dlt_sinks._ledger import TableLedger
from dlt_sinks._ledger.formats import CONTENT, KEYED, Owner, SyncHash, dump_row, load_row
from dlt_sinks.errors import Fatal
from dlt_sinks.limits import LONGEST_KEY
from dlt_sinks.model import Row
from dlt_sinks.values import as_text, fingerprint

Message = tuple[str | None, Row | None]

_LOG = ("key", "number", "stamp", "version", "seen")
_SCHEMA = """
CREATE TABLE log (key TEXT, number BIGINT, stamp TEXT, version TEXT, seen BIGINT);
CREATE TABLE known (key TEXT, number BIGINT, stamp TEXT);
CREATE TABLE loaded (key TEXT, position BIGINT, stamp TEXT);
"""
# A message that names no key is that of a row of the load with the same content.
_MATCH_KEYLESS = """
INSERT INTO log (key, number, stamp, seen)
SELECT loaded.key, -1, keyless.stamp, seen
FROM (
    SELECT stamp, seen, row_number() OVER (PARTITION BY stamp ORDER BY seen) AS nth
    FROM log WHERE key IS NULL
) AS keyless JOIN (
    SELECT key, left(stamp, 32) AS content,
        row_number() OVER (PARTITION BY content ORDER BY position) AS nth
    FROM loaded
) AS loaded ON left(keyless.stamp, 32) = content AND keyless.nth = loaded.nth;
DELETE FROM log WHERE key IS NULL
"""
# The number -1 marks a message that adds a record. Any other takes the place of the one before.
_HELD = """
CREATE TABLE held AS
SELECT key, number, stamp, version FROM log
SEMI JOIN (SELECT max(seen) AS seen FROM log WHERE number >= 0 GROUP BY key, number) USING (seen)
WHERE number >= 0 AND stamp IS NOT NULL
UNION ALL
SELECT key, row_number() OVER (PARTITION BY key ORDER BY seen) - 1, stamp, version FROM log
LEFT JOIN (SELECT key, max(seen) AS deleted FROM log WHERE stamp IS NULL GROUP BY key) USING (key)
WHERE number < 0 AND seen > coalesce(deleted, -1)
"""
_STRANGERS = "key NOT IN (SELECT key FROM known UNION ALL SELECT key FROM loaded)"
_IS_LOADED = "left(stamp, 32) IN (SELECT left(stamp, 32) FROM loaded)"
_NEWEST = """
SELECT key, number, left(stamp, 32) AS content FROM {0}
SEMI JOIN (SELECT key, max(number) AS number FROM {0} GROUP BY key) USING (key, number)
"""
# The ledger's own hashes say more than a message can, so they stay wherever the two agree.
_AGREED = f"""
CREATE TABLE agreed AS SELECT key
FROM ({_NEWEST.format("known")}) AS ours JOIN ({_NEWEST.format("held")}) AS theirs USING (key)
WHERE ours.content = theirs.content AND ours.number >= theirs.number AND ?
"""


def unknown_messages(binding: TableBinding) -> Fatal:
    return Fatal(
        f"the target has messages that the ledger of the stream {binding.table.stream!r} does not "
        "know, so nothing was written. If the pipeline was renamed, stream='its old name' and its "
        "old `ledger` carry on. Else run once with resync=True, which reads the target and sends "
        "only what differs. A replace then also deletes the keys that it lacks."
    )


@dataclass
class Rebuild:
    binding: TableBinding
    stage: Stage
    mapper: Mapper
    writer: str

    def finds_messages(self) -> bool:
        """Return whether the log has a message that no other table in the ledger accounts for."""
        binding = self.binding
        if any(map(self._has_sent, self._sharers)):
            return False
        return binding.service.read_log(
            binding.target, self.writer, lambda log: any(True for _ in log or ())
        )

    def run(self, is_asked_for: bool) -> bool:
        """Correct the ledger by the log. Return `False` if the log cannot be read.

        Args:
            is_asked_for: Whether the user has set `resync`. Only then are rows sent again that
                the log has lost, and may a key be deleted that the ledger never knew.
        """
        binding, rules = self.binding, self.binding.rules
        if not binding.plugin.has("read_log"):
            return False
        with closing(binding.layout.scratch(_SCHEMA)) as db:
            if not binding.service.read_log(binding.target, self.writer, partial(self._copy, db)):
                return False
            for page in self.stage.query("SELECT key, position, sync_hash AS stamp FROM entries"):
                db.add("loaded", page)
            for keys, numbers, hashes in binding.ledger.hashes():
                known = {"key": keys, "number": numbers, "stamp": hashes}
                db.add("known", binding.layout.page_of(known))  # type: ignore[arg-type]
            db.run(_MATCH_KEYLESS)
            db.run(_HELD)
            if self._sharers:
                # An appended row may be there under a former key. Nothing of its is deleted.
                differs = f" AND NOT ({_IS_LOADED})" if rules.appends else ""
                db.run(f"DELETE FROM held WHERE {_STRANGERS}{differs}")
            may_delete_unasked = rules.reaches_all and not is_asked_for
            if may_delete_unasked and db.run(f"SELECT 1 FROM held WHERE {_STRANGERS} LIMIT 1"):
                raise unknown_messages(binding)
            db.run(_AGREED, not rules.validity)
            self._correct(db, forgets_lost=is_asked_for and rules.strategy != "append")
        return True

    def _correct(self, db: Scratch, forgets_lost: bool) -> None:
        ledger, differs = self.binding.ledger, "key NOT IN (SELECT key FROM agreed)"
        is_shown = "key IN (SELECT key FROM log)"
        if forgets_lost:
            is_shown += f" OR starts_with(key, '{self._kind}')"
        with ledger.transaction():
            wrong = f"SELECT key, number FROM known WHERE {differs} AND ({is_shown}) ORDER BY key"
            for page in db.pages(wrong):
                ledger.forget(page.tuples(page.columns))
            for page in db.pages(f"SELECT * FROM held WHERE {differs} ORDER BY key, number"):
                rows = list(page.tuples(_LOG[:4]))
                ledger.put((key, number, stamp, None, "{}") for key, number, stamp, _ in rows)
                ledger.put_versions((row[0], load_row(row[3])) for row in rows if row[3])
            if ledger.key_columns is None and self.binding.source.rows:
                ledger.set_key_columns(self.binding.table.key)

    def _copy(self, db: Scratch, log: Iterable[Message] | None) -> bool:
        if log is None:
            return False
        db.run("DELETE FROM log")
        binding, seen = self.binding, 0
        if self._sharers:
            log = (m for m in log if m[1] is None or m[1].keys() <= self._columns.keys())
        for chunk in binding.service.pacer.until_stopped(chunks(log, LISTS.page_size)):
            if rows := [(*row, seen + at) for at, row in enumerate(self._records(chunk))]:
                db.add("log", binding.layout.page(_LOG, rows))
            seen += len(rows)
        return True

    def _records(
        self, messages: Sequence[Message]
    ) -> Iterator[tuple[str | None, int, str | None, str | None]]:
        """Yield the key, number, hash and scd2 row of each message that is this worker's."""
        rules, owns = self.binding.rules, self.binding.ledger.owns
        hashes = self._hashes([row or {} for _, row in messages])
        for (name, row), stamp in zip(messages, hashes, strict=True):
            number, version = -1 if rules.strategy == "append" else 0, None
            if name is not None and rules.validity:
                name, _, digits = name.rpartition("-")
                if not (digits.isdecimal() and len(digits) < 10):
                    continue
                number, version = int(digits), row and dump_row(self._by_column(row))
            key = None if name is None else self._kind + name
            if key is None or ("\0" not in key and len(key) <= LONGEST_KEY and owns(key)):
                yield key, number, None if row is None else stamp, version or None

    def _hashes(self, rows: list[Row]) -> list[str]:
        """Return the hash of the record that each row left, as far as its message shows it."""
        rules, binding = self.binding.rules, self.binding
        if not (rules.validity or rules.merge_key):
            return fingerprint_each(rows)
        periods = [
            field for field, name in self._columns.items() if name in (rules.validity or ())[:2]
        ]
        contents = fingerprint_each([row | dict.fromkeys(periods) for row in rows])
        hashes, sources = list(map(SyncHash, contents)), list(map(self._by_column, rows))
        if rules.merge_key and set(rules.merge_key) <= set(self._columns.values()):
            scopes = self.mapper.scopes(LISTS.adopt(sources))
            hashes = [
                SyncHash(fingerprint({"payload": content, "scope": scope}), scope=scope)
                for content, scope in zip(contents, scopes, strict=True)
            ]
        if validity := binding.rules.validity:
            for index, row in enumerate(sources):
                since, until = (as_text(row.get(column)) for column in validity[:2])
                until = "" if until == as_text(validity.active) else until
                hashes[index] = hashes[index]._replace(since=since, until=until)
        return list(map(str, hashes))

    def _by_column(self, row: Row) -> Row:
        return {name: row.get(field) for field, name in self._columns.items()}

    @property
    def _kind(self) -> str:
        return CONTENT if self.binding.rules.validity else KEYED

    @cached_property
    def _columns(self) -> dict[str, str]:
        """Each sent column's name, by its field."""
        return {column.field: column.name for column in self.binding.table.columns}

    @cached_property
    def _sharers(self) -> list[TableLedger]:
        """The other tables and streams in the same log. Their keys are not ours to delete."""
        binding = self.binding
        siblings = {Owner(table.name, binding.table.stream) for table in binding.load.all_tables}
        others = binding.stream.neighbours(binding.ledger).items()
        # A run that was stopped leaves a place too.
        return [one for owner, one in others if owner in siblings or self._has_sent(one)]

    def _has_sent(self, ledger: TableLedger) -> bool:
        return not ledger.receipts(self.binding.rules.partition).is_unused
