"""Loads of millions of rows whose keys repeat, which a join in bounded memory finds hardest."""

import dlt
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dlt_sinks import Description, hookimpl, sink

pytestmark = pytest.mark.slow


class Totals:
    """Works by column, and keeps only the sum of the values that it is sent."""

    total = 0

    @hookimpl
    def describe(self):
        return Description(by_column=True, batch_size=100_000, keep_days=0)

    @hookimpl
    def idempotency_key(self, row):
        return row["id"]

    @hookimpl
    def idempotency_keys(self, rows):
        return rows["id"]

    @hookimpl
    def send(self, batch):
        self.total += pc.sum(batch.columns["value"]).as_py()


def ids(count):
    return pc.utf8_lpad(pa.arange(0, count).cast(pa.string()), 36, "0")


def test_a_million_rows_that_have_each_key_twice(machine):
    plugin, keys = Totals(), ids(500_000)
    rows = pa.table({"id": pa.concat_arrays([keys, keys]), "value": pa.repeat(1, 1_000_000)})
    done = machine.run(sink(plugin), rows, "merge", "id")
    assert (done.created, done.collapsed, plugin.total) == (500_000, 500_000, 500_000)


def test_two_million_rows_of_one_merge_key(machine):
    plugin, count = Totals(), 2_000_000
    rows = pa.table({"id": ids(count), "value": pa.repeat(1, count)})
    done = machine.run(sink(plugin), dlt.resource(rows, name="t", merge_key="value"), "merge", "id")
    assert done.created == plugin.total == count
