"""What a warehouse holds, and legs that can be switched off."""

from collections import Counter

import dlt

from dlt_sinks import Fatal, hookimpl, sink
from tests.support.plugins import Outbox


def connect(destination, dataset="sync_dataset"):
    return dlt.pipeline("reader", destination=destination, dataset_name=dataset).sql_client()


def query(destination, sql, dataset="sync_dataset"):
    with connect(destination, dataset) as client:
        return [tuple(row) for row in client.execute_sql(sql)]


def ids(destination, table="items"):
    return [id_ for (id_,) in query(destination, f"SELECT id FROM {table} ORDER BY id")]


def contents(destination, dataset):
    with connect(destination, dataset) as client:
        return _contents(client.execute_sql, dataset)


def _contents(execute, dataset):
    """By table, its columns and its rows. Of values that differ by run, only if they are set."""
    listing = (
        "SELECT table_name, column_name, data_type, is_nullable, numeric_precision, numeric_scale "
        f"FROM information_schema.columns WHERE table_schema = '{dataset}' ORDER BY 1, 2"
    )
    columns, found = {}, {}
    for table, *column in execute(listing):
        if not table.startswith("_dlt"):
            columns.setdefault(table, []).append(column)
    for table, described in columns.items():
        cells = [
            f'"{name}" IS NULL' if name.startswith("_dlt") and "idx" not in name else f'"{name}"'
            for name, *_ in described
        ]
        rows = execute(f'SELECT {", ".join(cells)} FROM "{table}"')
        found[table] = described, Counter(map(repr, rows))
    return found


class Leg(Outbox):
    """Cannot be asked what arrived, so a repeat shows. Is down at the hook named in `down`."""

    def __init__(self, name, down=None, before=None):
        super().__init__(before, max_attempts=1)
        self.name = name
        self.down = down

    def sink(self, **options):
        return sink(self, destination_name=self.name, **options)

    @property
    def ids(self):
        return [payload["id"] for payload in self.payloads]

    @hookimpl
    def prepare(self):
        self._check("prepare")

    @hookimpl
    def guard(self):
        self._check("guard")

    @hookimpl
    def send(self, batch):
        self._check("send")
        super().send(batch)

    def _check(self, hook):
        if self.down == hook:
            raise Fatal(f"failed in {hook}")


def incremental(rows, name="items", **hints):
    @dlt.resource(name=name, **hints)
    def resource(cursor=dlt.sources.incremental("id")):  # noqa: B008
        yield [dict(row) for row in rows]

    return resource


def two_sources(rows):
    return [dlt.source(lambda n=n: incremental(rows, n), name=n)() for n in ("one", "two")]
