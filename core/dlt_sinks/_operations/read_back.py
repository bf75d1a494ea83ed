"""`read_back()`: a table's records as a dlt resource, each under its row's key."""

import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from typing import Any

import dlt
from dlt.sources import DltResource

from dlt_sinks._dlt.package import empty_load
from dlt_sinks._engine.binding import apply_options
from dlt_sinks._engine.load import open_session, with_linked
from dlt_sinks._engine.model import Load, Progress, TableLoad
from dlt_sinks._engine.pages import LISTS, Scratch, chunks
from dlt_sinks._engine.reconcile import slot_of
from dlt_sinks._engine.sync import TableSync
from dlt_sinks._ledger.formats import load_row
from dlt_sinks._operations.attach import setup_of
from dlt_sinks.errors import ConfigError, suggest
from dlt_sinks.model import Record, Row
from dlt_sinks.secrets import wrap_errors
from dlt_sinks.values import digest, similar_names

RECORD_ID = "_record_id"
_CANNOT_READ = "this sink cannot read its records back."
_SCHEMA = """
CREATE TABLE found (id TEXT PRIMARY KEY ON CONFLICT REPLACE, record BLOB);
CREATE TABLE known (id TEXT, key TEXT, key_values TEXT);
CREATE INDEX by_id ON known (id);
"""
_JOINED = (
    "SELECT record, key, key_values FROM found LEFT JOIN known USING (id) ORDER BY found.rowid"
)


def read_back(pipeline: dlt.Pipeline, table: str, *, sink: str | None = None) -> DltResource:
    """Return a resource of a table's records, with people's fields too, to load elsewhere.

    Each row has the source's key columns, every other field under its name in the target, and
    `_record_id`. The resource replaces its table. Records that no row made or adopted are left out.

    Args:
        pipeline: One that has loaded the table into a sink.
        table: The table's name.
        sink: For a fan-out, the name of the leg.
    """
    load = empty_load(pipeline, setup_of(pipeline, sink))
    tables = {one.name: one for one in load.idle_tables}
    with wrap_errors(load.settings.name):
        if not (load.plugin.has("read_records") or load.plugin.takes("scan", "values")):
            raise ConfigError(_CANNOT_READ)
        if not (name := load.similar_table(table)):
            hint = suggest(table, tables) if tables else "Run it first."
            raise ConfigError(f"the pipeline has loaded no table {table!r}. {hint}")
        source = tables[name]
        key = apply_options(source, load.settings.for_table(name), load)[0].key

    def records() -> Iterator[list[Row]]:
        yield from _export_table(load, source)

    # A key that is read from a text field gets the source's type back, so that the two join.
    types: Any = {n: {"data_type": kind} for n in key if (kind := source.columns[n].type)}
    made: DltResource = dlt.resource(
        records,
        name=name,
        write_disposition="replace",
        primary_key=RECORD_ID,
        columns=types,
        max_table_nesting=0,
    )
    return made


def _export_table(load: Load, table: TableLoad) -> Iterator[list[Row]]:
    """Yield a table's records as the target holds them, a page at a time."""
    with (
        load.open_stream() as stream,
        open_session(load, with_linked(load, [table]), stream, Progress(), Export) as session,
    ):
        yield from session.syncs[table.name].pages()


class Export(TableSync):
    """Binds a table to its target in order to read the records. It plans no writes."""

    def pages(self) -> Iterator[list[Row]]:
        """Yield the sync's records. People's own are left out, since no row's key names them."""
        binding, ledger = self.binding, self.binding.ledger
        if not (binding.plugin.has("scan") or binding.plugin.has("read_records")):
            raise ConfigError(_CANNOT_READ)
        if not binding.exists:
            return
        self._names: set[str] = set()
        binding.wait_until(binding.quiet_at(ledger.written_at))
        with closing(Scratch(_SCHEMA)) as db:

            def keep(records: Iterable[Record]) -> None:
                for chunk in chunks(records, LISTS.page_size):
                    rows = [(one.remote_id or one.sync_key, pickle.dumps(one)) for one in chunk]
                    self._names.update(name for one in chunk for name in one.row or ())
                    db.add("found", LISTS.page(["id", "record"], rows))

            binding.service.read_records(binding.target, binding.owner.prefix, keep)
            for keys in chunks(ledger.keys(), LISTS.page_size):
                known = ledger.records(keys).items()
                rows = [(one.remote_id, key, one.key_values) for key, ours in known for one in ours]
                db.add("known", LISTS.page(["id", "key", "key_values"], rows))
            for page in db.pages(_JOINED):
                found = ((pickle.loads(r), k, v) for r, k, v in page.tuples(page.columns))
                yield [row for one in found if (row := self._row(*one))]

    def _row(self, record: Record, key: str | None, stored: str | None) -> Row | None:
        table, slot = self.binding.table, slot_of(self.binding, record)
        if not (key := key or (slot and slot[0])):
            return None
        if record.row is None:
            raise ConfigError("this sink cannot read its records' values back.")
        fields, values = dict(record.row), load_row(stored or "{}")
        names = {c.name: c.field for c in table.columns if c.name in table.key}
        shown = {c: fields.pop(n) for c, name in names.items() for n in similar_names(name, fields)}
        if table.key and not values:
            values = self._lost_key(key, shown)
        # A warehouse would take such a field for the key's column.
        clashes = {name for column in table.key for name in similar_names(column, fields)}
        fields = {
            f"{name}_field" if name in clashes else self._apart.get(name, name): value
            for name, value in fields.items()
        }
        return {**values, **fields, RECORD_ID: record.remote_id}

    @cached_property
    def _apart(self) -> dict[str, str]:
        """The new names of the fields that dlt, which keeps only ASCII, might take for one."""
        plain = {name: re.sub("[^a-z0-9]", "", name.lower()) for name in self._names}
        uses = Counter(plain.values())
        return {name: f"{name}_{digest(name)[:6]}" for name in plain if uses[plain[name]] > 1}

    def _lost_key(self, key: str, shown: Row) -> Row:
        """Return the values of a key that a rebuilt ledger knows only by its digest."""
        if self.mapper.keys_by(LISTS.adopt([shown]), self.binding.table.key) == [key]:
            return shown
        if key not in self._past_keys:
            raise ConfigError(
                "the ledger was rebuilt, and a record's fields do not show its key. Send the key's "
                "columns too, with `fields`, and run the sync."
            )
        return self._past_keys[key]

    @cached_property
    def _past_keys(self) -> dict[str | None, Row]:
        past, found = self.binding.source.past_rows, dict[str | None, Row]()
        for rows in chunks(map(self.mapper.key_values, past() if past else ()), LISTS.page_size):
            keys = self.mapper.keys_by(LISTS.adopt(rows), self.binding.table.key)
            found.update(zip(keys, rows, strict=True))
        return found
