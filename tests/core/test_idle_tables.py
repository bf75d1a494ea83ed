"""Tables that a load has no rows for, and refusals that outlast their load. On both paths."""

import dlt
import pytest

from dlt_sinks import Rejected, RowsRejected, sink
from tests.support.machine import fails
from tests.support.plugins import Log, Outbox, numbered, raising

pytestmark = pytest.mark.parametrize("kind", [Outbox, pytest.param(Log, marks=pytest.mark.slow)])
DAY = {"day": {"merge_key": True}}


def refusing(value):
    def refuse(batch):
        if any(change.payload and change.payload["value"] == value for change in batch):
            raise Rejected("not that")

    return refuse


def ops(plugin):
    return [op for op, _ in plugin.take()]


@pytest.mark.parametrize("strategy", ["delete-insert", "upsert"])
def test_a_refresh_with_no_rows_deletes_by_key(machine, kind, strategy):
    plugin, how = kind(), {"disposition": "merge", "strategy": strategy}
    machine.run(sink(plugin, key="id"), numbered(1, 2), how)
    keys = [change.idempotency_key for change in plugin.changes]
    plugin.take()
    machine.run(sink(plugin, key="id"), [], how, refresh="drop_data")
    assert sorted((c.op, c.idempotency_key) for c in plugin.changes) == [
        ("delete", k) for k in sorted(keys)
    ]


def test_a_refresh_that_keeps_records_blocks_no_merge(machine, kind):
    destination = sink(kind(), on_delete="keep")
    machine.run(destination, numbered(1), "merge", "id")
    machine.run(destination, [], "merge", "id", refresh="drop_data")
    assert machine.run(destination, numbered(1), "merge", "id").unchanged == 1


def test_a_row_retried_while_its_table_is_idle_is_sent_once(machine, kind):
    plugin = kind(before=raising(Rejected("not now")))
    with fails(error=RowsRejected):
        machine.run(sink(plugin), numbered(1), "replace")
    machine.run(sink(plugin), numbered(9), table="other")
    machine.run(sink(plugin), numbered(1), "replace")
    assert sorted(payload["id"] for _, payload in plugin.take()) == [1, 9]


def test_a_refused_delete_leaves_the_quarantine_when_it_succeeds(machine, kind):
    plugin, rows = kind(), [{"id": 1, "day": 1}, {"id": 2, "day": 1}]
    machine.run(sink(plugin), rows, "merge", "id", columns=DAY)
    plugin.before = raising(Rejected("not now"))
    with fails("not now", error=RowsRejected):
        machine.run(sink(plugin), rows[:1], "merge", "id")
    assert machine.run(sink(plugin), rows[:1], "merge", "id").rejected == 0
    assert ops(plugin) == ["create", "create", "delete"]


def test_a_refused_hard_delete_is_tried_again(machine, kind):
    plugin, hints = kind(), {"gone": {"hard_delete": True, "data_type": "bool"}}
    machine.run(sink(plugin), numbered(1), "merge", "id", columns=hints)
    plugin.before = raising(Rejected("not now"))
    with fails("not now", error=RowsRejected):
        machine.run(sink(plugin), [{"id": 1, "gone": True}], "merge", "id")
    assert machine.run(sink(plugin), [], "merge", "id").rejected == 0
    assert ops(plugin) == ["create", "delete"]


def test_the_fix_of_one_appended_version_repeats_no_other(machine, kind):
    plugin = kind(before=refusing("x"))
    with fails(error=RowsRejected):
        machine.run(sink(plugin), numbered(1, value="a") + numbered(1, value="x"), "append", "id")
    for _ in range(2):
        machine.run(sink(plugin), numbered(1, value="a") + numbered(1, value="b"), "append", "id")
    assert [payload["value"] for _, payload in plugin.take()] == ["a", "b"]


def test_an_old_null_key_holds_up_no_other_days_deletes(machine, kind):
    destination = sink(kind(), key="id", on_reject="warn")
    rows = [{"id": 1, "day": 2}, {"id": 2, "day": 2}, {"id": None, "day": 1}]
    machine.run(destination, dlt.resource(rows, name="items", columns=DAY), "merge")
    assert machine.run(destination, rows[:1], "merge").deleted == 1
