"""List a table's records with their markers, and cache the last listing for look-ups by id."""

import pickle
import re
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from dlt_sinks import ConfigError, Fatal, Record, Rejected, Row, Table, clock
from dlt_sinks.fields import SYNC_HASH, SYNC_KEY
from dlt_sinks.values import as_json, as_text
from dlt_sinks_rest.client import Call, Client
from dlt_sinks_rest.config import Config
from dlt_sinks_rest.replies import Missing, Reply, text_at, values_at
from dlt_sinks_rest.templates import filled_path, placeholders

# Markdown and HTML show no comment. One that a value holds is never the last.
_MARKER_COMMENT = re.compile(
    r"(?s)(.*?)(?:(?:\r?\n){2})?<!-- dlt-sinks (\S+) (\S*) -->(?!.*<!-- dlt-sinks )(.*)"
)
_PROOF_SECONDS = (0, 1, 2, 4, 8)


def with_markers(fields: Row, sync_key: str, sync_hash: str, markers_in: str | None) -> Row:
    """Return a record's fields with its markers. With an empty `sync_key`, they are taken out."""
    if not markers_in:
        return {**fields, SYNC_KEY: sync_key, SYNC_HASH: sync_hash}
    text = as_text(fields.get(markers_in))
    marker = f"<!-- dlt-sinks {sync_key} {sync_hash} -->" if sync_key else ""
    return {**fields, markers_in: "\n\n".join(filter(None, [text, marker]))}


def _without_markers(fields: Row, markers_in: str | None) -> tuple[str, str, Row]:
    if not markers_in:
        return as_text(fields.pop(SYNC_KEY, None)), as_text(fields.pop(SYNC_HASH, None)), fields
    found = _MARKER_COMMENT.fullmatch(text := as_text(fields.get(markers_in)))
    before, sync_key, sync_hash, after = found.groups() if found else (text, "", "", "")
    return sync_key, sync_hash, {**fields, markers_in: before + after.rstrip() or None}


def _is_absent(reply: Reply) -> bool:
    """Whether an answer says that there is no such record, or no such way to ask."""
    return reply.status in (400, 403, 404, 405, 410, 501)


class Records:
    """One table's records, as its last listing and the writes since have left them."""

    def __init__(self, client: Client, config: Config, table: Table) -> None:
        self._client, self._config, self._table = client, config, table
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE listed (id TEXT PRIMARY KEY ON CONFLICT REPLACE, record)")
        self._lock = threading.RLock()
        self.is_stale = True
        """The target has been written to since it was last listed."""
        self._shows_markers = False
        self.has_text_ids: bool | None = None
        """Whether the listing's ids are JSON strings, once it has shown one."""

    def listed(self) -> Iterator[Record]:
        """Yield every record, with all its fields."""
        assert self._config.listing
        with self._lock:
            self._db.execute("DELETE FROM listed")
            for page in self._pages():
                records, before = list(map(self._to_record, page)), self._count()
                self.note(records)
                if records and self._count() == before:
                    raise ConfigError("`list` gave the same page twice. Check its `paginator`.")
                self._shows_markers |= any(record.sync_key for record in records)
                yield from records
            self.is_stale = False

    def note(self, records: Iterable[Record]) -> None:
        rows = [
            (one.remote_id, pickle.dumps((one.sync_key, one.sync_hash, one.row))) for one in records
        ]
        with self._lock:
            self._db.executemany("INSERT INTO listed VALUES (?, ?)", rows)

    def known(self, remote_ids: Sequence[str | None]) -> dict[str, Record]:
        """Return those of these records that were last seen to exist."""
        query = "SELECT id, record FROM listed WHERE id IN (SELECT value FROM json_each(?))"
        with self._lock:
            rows = self._db.execute(query, [as_json(remote_ids)]).fetchall()
        stored = ((id_, *pickle.loads(packed)) for id_, packed in rows)
        return {id_: Record(id_, key, text, row=row) for id_, key, text, row in stored}

    def fetch(self, remote_ids: Sequence[str]) -> list[Record]:
        with self._lock:
            if self.is_stale:
                self._refresh()
            found = self.known(remote_ids)
            unlisted = [
                *filter(None, (self._read_unlisted(id_) for id_ in remote_ids if id_ not in found))
            ]
            self.note(unlisted)
            return [*found.values(), *unlisted]

    def as_mapped(self, record: Record, values: bool) -> Record:
        """Return a record whose `row` has only the mapped fields, or is `None` without `values`."""
        row = (
            {c.field: (record.row or {}).get(c.field) for c in self._table.columns}
            if values
            else None
        )
        return Record(record.remote_id, record.sync_key, record.sync_hash, row=row)

    def check_markers_show(self) -> None:
        """After a write, stop if no marker comes back: each run would make its records anew."""
        with self._lock:
            for seconds in _PROOF_SECONDS:
                if not self._shows_markers:
                    time.sleep(clock.patience(seconds))
                    self._refresh()
            if not self._shows_markers:
                where = (
                    f"in {self._config.markers_in!r}" if self._config.markers_in else "as fields"
                )
                raise ConfigError(
                    f"a record was written with markers {where}, and `list` shows none. Have "
                    "`list` give new records whole, and set its `record` if they are nested. If "
                    "the service drops unknown fields, name a text field in `markers_in`."
                )

    def _refresh(self) -> None:
        for _ in self.listed():
            pass

    def _read_unlisted(self, remote_id: str) -> Record | None:
        """Return a record that the listing has missed, as it may when pages shift.

        It is asked for at the path of `update`. One that is as `delete` leaves it counts as gone.
        """
        update, delete = self._config.update, self._config.delete
        if not update or self._config.upsert or {*placeholders(update.path)} - {"table"} != {"id"}:
            return None
        path = filled_path(update.path, {"id": remote_id, "table": self._table.name}.get)
        data = self._client.read(Call("GET", path, {}, {}, None), (), _is_absent).data
        soft = delete.body.items() if delete and isinstance(delete.body, dict) else None
        for item in [data, *data.values()] if isinstance(data, dict) else ():  # it may be wrapped
            with suppress(ConfigError):
                if (record := self._to_record(item)).remote_id == remote_id and record.sync_key:
                    return None if soft and soft <= (record.row or {}).items() else record
        return None

    def _count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM listed").fetchone()[0])

    def _pages(self) -> Iterator[list[Any]]:
        listing, pages = self._config.listing, 0
        assert listing
        call = Call.of(listing, lambda _: self._table.name)
        try:
            for page in self._client.pages(listing, call, self._config.rules):
                pages += 1
                yield page
        except Missing:
            if pages:  # else the collection is yet to be made
                raise
        except Rejected as error:
            raise ConfigError(f"{error.reason} Check the request in `list`.") from None
        except Fatal as error:
            raise ConfigError(str(error)) if "answered 404" in str(error) else error from None

    def _to_record(self, item: Any) -> Record:
        listing = self._config.listing
        assert listing
        remote_id, fields = text_at(listing.id, item), values_at(listing.record, item)
        if remote_id is None or not (fields and isinstance(fields[0], dict)):
            key, path = ("id", listing.id) if remote_id is None else ("record", listing.record)
            raise ConfigError(
                f"a listed item has nothing at {path!r}. Check `{key}` and `data_selector`."
            )
        if self.has_text_ids is None:
            self.has_text_ids = isinstance(values_at(listing.id, item)[0], str)
        sync_key, sync_hash, row = _without_markers(fields[0], self._config.markers_in)
        return Record(remote_id, sync_key, sync_hash, row=row)
