"""An append with no key and no cursor, retried after its pending load was lost."""

import pytest

from dlt_sinks import Fatal, RunFailed, plan, run, sink
from tests.support.machine import fails
from tests.support.plugins import Log, Store, numbered, raising

ROWS = numbered(1, 1, 2, 3, 4, 5)


def ids(target):
    rows = target.rows if isinstance(target, Store) else [one.payload for one in target.changes]
    return [row["id"] for row in rows]


@pytest.mark.parametrize("plugin", [Store, Log])
def test_each_retry_on_a_new_disk_goes_on_where_the_last_one_stopped(machine, plugin):
    target = plugin(batch_size=2)
    for _ in range(2):
        target.before = raising(Fatal("down"), on=2)
        with fails("down"):
            machine.run(sink(target), ROWS)
        machine.wipe_working_dir()
    assert plan(machine.pipeline(sink(target)), ROWS, table_name="items").created == 2
    assert machine.run(sink(target), ROWS).created == 2
    assert ids(target) == [1, 1, 2, 3, 4, 5]
    machine.wipe_working_dir()
    machine.run(sink(target), ROWS)  # no failure came before this one, so it is no retry
    assert ids(target) == [1, 1, 2, 3, 4, 5] * 2


def test_a_retry_of_a_file(machine):
    target = Log(before=raising(Fatal("down"), on=2), batch_size=2)
    (machine.root / "items.csv").write_text("id\n1\n1\n2\n3\n")
    with pytest.raises(RunFailed):
        run("items.csv", sink(target))
    machine.wipe_working_dir()
    run("items.csv", sink(target))
    assert ids(target) == [1, 1, 2, 3]


def test_other_rows_all_arrive_with_a_warning(machine, caplog):
    target = Store(before=raising(Fatal("down"), on=2), batch_size=2)
    with fails("down"):
        machine.run(sink(target), ROWS)
    machine.wipe_working_dir()
    machine.run(sink(target), numbered(1, 1, 7))
    assert ids(target) == [1, 1, 1, 1, 7]
    assert "may arrive twice" in caplog.text


@pytest.mark.parametrize("plugin", [Store, Log])
def test_the_lost_load_may_turn_up_later(machine, plugin):
    target = plugin(before=raising(Fatal("down"), on=2), batch_size=2)
    with fails("down"):
        machine.run(sink(target), ROWS)
    away = (machine.root / "data").rename(machine.root / "away")
    machine.run(sink(target), ROWS)
    machine.wipe_working_dir()
    away.rename(machine.root / "data")
    machine.pipeline(sink(target)).run()
    assert ids(target) == [1, 1, 2, 3, 4, 5]
