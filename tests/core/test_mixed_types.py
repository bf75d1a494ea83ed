"""A value arrives as its source gave it, whatever type dlt has inferred from other rows."""

from datetime import date, datetime, timezone
from decimal import Decimal

import dlt
import duckdb
import pytest

from dlt_sinks import fanout, sink
from dlt_sinks.values import as_text
from tests.support.plugins import Log, Outbox

NOON = datetime(2026, 3, 5, 12, tzinfo=timezone.utc)
PAIRS = {
    "zip code": (10115, "01234"),
    "phone": (5550100, "+4930123"),
    "hex": (1, "0x1F"),
    "version": (1.5, "1.10"),
    "price": (Decimal("1.5"), "007"),
    "large": (0.5, 2**53 + 1),
    "exact": (0.5, Decimal("0.12345678901234567891")),
    "count": (True, 5),
    "answer": (True, "no"),
    "day": (date(2026, 3, 5), NOON),
    "at": (NOON, 7),
    "blob": (b"a", "abcd"),
}
FIRST, SECOND = ({"id": n} | {name: pair[n] for name, pair in PAIRS.items()} for n in (0, 1))


@pytest.mark.parametrize("plugin", [Outbox, pytest.param(Log, marks=pytest.mark.slow)])
@pytest.mark.parametrize("loads", [[[FIRST, SECOND]], [[FIRST], [SECOND], [SECOND]]])
def test_no_value_is_changed_to_fit_its_column(machine, plugin, loads):
    target = plugin()
    for rows in loads:
        machine.run(sink(target), [dict(row) for row in rows], "merge", "id")
    sent = [{name: as_text(v) for name, v in c.payload.items()} for c in target.changes]
    assert sent == [{name: as_text(v) for name, v in row.items()} for row in (FIRST, SECOND)]


def test_what_loses_nothing_is_still_converted(machine):
    outbox, rows = Outbox(), [{"n": 1, "on": True}, {"n": "12", "on": 0}]
    machine.run(sink(outbox), rows)
    assert outbox.payloads[1] == {"n": 12, "on": False}


def test_a_column_with_a_type_hint_or_a_role_is_converted(machine):
    outbox = Outbox()
    rows = [{"id": 1, "n": 1, "gone": False}, {"id": 2, "n": "012", "gone": "no"}]
    hints = {"n": {"data_type": "bigint"}, "gone": {"hard_delete": True}}
    for _ in range(2):
        machine.run(sink(outbox), rows, "merge", "id", columns=hints)
    assert [payload["n"] for payload in outbox.payloads] == [1, 12]


@pytest.mark.slow
def test_a_warehouse_leg_holds_what_a_direct_load_gives_it(machine):
    outbox, path = Outbox(), str(machine.root / "w.duckdb")
    both = fanout(sink(outbox), dlt.destinations.duckdb(path), naming_convention="snake_case")
    machine.run(both, [{"Zip Code": 10115}, {"Zip Code": "01234"}])
    assert outbox.payloads == [{"zip_code": 10115}, {"zip_code": "01234"}]
    with duckdb.connect(path) as db:
        held = db.sql("select zip_code from sync_dataset.items order by 1").fetchall()
    assert held == [(1234,), (10115,)]
