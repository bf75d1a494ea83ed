"""Rebuild a table's records from the messages of a log, such as a Kafka topic.

The messages are replayed in a scratch database, and the result is compared with the ledger.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dlt_sinks._engine.pages import Layout, Page
from dlt_sinks._ledger.formats import Slot
from dlt_sinks._ledger.segments import Hashes

ADDS = -1
"""The `number` of a message that adds a record to its key, and replaces none."""

_SCHEMA = """
CREATE TABLE log (key TEXT, number BIGINT, stamp TEXT, version TEXT, form TEXT, seen BIGINT);
CREATE TABLE known (key TEXT, number BIGINT, stamp TEXT);
CREATE TABLE loaded (key TEXT, position BIGINT, stamp TEXT);
CREATE TABLE forms (key TEXT, position BIGINT, stamp TEXT, form TEXT);
"""
# A row's *forms* are the digests that its message would have: with today's fields, and with each
# earlier list of fields. A message was made from a row if its own form is one of those.
_PRESENT_FORMS = "INSERT INTO forms SELECT *, left(stamp, 32) FROM loaded WHERE stamp <> ''"
# A message with no key gets the key of a row in the load that has the same content.
_MATCH_KEYLESS = """
INSERT INTO log (key, number, stamp, form, seen)
SELECT forms.key, -1, keyless.stamp, forms.form, seen
FROM (
    SELECT stamp, form, seen, row_number() OVER (PARTITION BY form ORDER BY seen) AS nth
    FROM log WHERE key IS NULL
) AS keyless JOIN (
    SELECT key, form, row_number() OVER (PARTITION BY form ORDER BY position) AS nth FROM forms
) AS forms ON keyless.form = forms.form AND keyless.nth = forms.nth;
DELETE FROM log WHERE key IS NULL
"""
_TAKE_ROWS_STAMPS = """
UPDATE log SET stamp = forms.stamp FROM forms WHERE log.key = forms.key AND log.form = forms.form
"""
# A message that `ADDS` gets the next number. Any other replaces the record of its key and number.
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
_DIFFERS = "key NOT IN (SELECT key FROM agreed)"


class Message(NamedTuple):
    """What one message did to a record."""

    key: str | None
    number: int
    stamp: str | None
    """The record's hash, or `None` for a delete."""
    version: str | None
    """Under scd2, the row as the ledger stores it."""
    form: str | None = None
    """The digest by which the message is matched with a row of the load."""


class MessageLog:
    """Compares a log with the ledger and the load. Call its methods in the order below."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._db = layout.scratch(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def copy(self, pages: Iterable[Sequence[Message]]) -> None:
        """Load the log's messages, oldest first, replacing any that were loaded before."""
        self._db.run("DELETE FROM log")
        seen = 0
        for messages in filter(None, pages):
            rows = [(*message, seen + at) for at, message in enumerate(messages)]
            self._db.add("log", self._layout.page([*Message._fields, "seen"], rows))
            seen += len(rows)

    def add_forms(self, pages: Iterable[Page]) -> None:
        """Add rows of the load, each with the digest that its message had with fewer fields."""
        for page in pages:
            self._db.add("forms", page)

    def replay(self, loaded: Iterable[Page], known: Iterable[Hashes], appends: bool) -> None:
        """Work out which records the messages leave, given the load's entries and the ledger.

        If the table `appends`, a message gets the stamp of the row that it was made from. That
        stamp has a digest of the source row, by which the row is recognised after later edits.
        """
        for page in loaded:
            self._db.add("loaded", page)
        for keys, numbers, hashes in known:
            records: dict[str, list[Any]] = {"key": keys, "number": numbers, "stamp": hashes}
            self._db.add("known", self._layout.page_of(records))
        self._db.run(_PRESENT_FORMS)
        self._db.run(_MATCH_KEYLESS)
        if appends:
            self._db.run(_TAKE_ROWS_STAMPS)
        self._db.run(_HELD)

    def drop_strangers(self, keep_equal_rows: bool) -> None:
        """Drop the records whose keys neither the ledger nor the load has.

        With `keep_equal_rows`, such a record stays if some row of the load has its content.
        """
        differs = f" AND NOT ({_IS_LOADED})" if keep_equal_rows else ""
        self._db.run(f"DELETE FROM held WHERE {_STRANGERS}{differs}")

    def has_strangers(self) -> bool:
        return bool(self._db.run(f"SELECT 1 FROM held WHERE {_STRANGERS} LIMIT 1"))

    def compare(self, keeps_agreed: bool) -> None:
        """Find the keys on which the ledger and the log agree. With `keeps_agreed` off, none do."""
        self._db.run(_AGREED, keeps_agreed)

    def wrong_in_ledger(self, lost_kind: str | None) -> Iterator[list[Slot]]:
        """Yield the ledger's records that the log contradicts.

        A record whose key starts with `lost_kind` is also wrong if the log has no message for it.
        """
        is_shown = "key IN (SELECT key FROM log)"
        if lost_kind:
            is_shown += f" OR starts_with(key, '{lost_kind}')"
        query = f"SELECT key, number FROM known WHERE {_DIFFERS} AND ({is_shown}) ORDER BY key"
        return (list(page.tuples(page.columns)) for page in self._db.pages(query))

    def missing_in_ledger(self) -> Iterator[list[tuple[str, int, str, str | None]]]:
        """Yield pages of the records that the ledger lacks: key, number, stamp, version."""
        query = f"SELECT * FROM held WHERE {_DIFFERS} ORDER BY key, number"
        return (list(page.tuples(page.columns)) for page in self._db.pages(query))
