"""Legs that are down, guards, refused rows and the cursor."""

import sys
import threading

import pytest
from dlt.common.runtime.collector import LogCollector

from dlt_sinks import (
    ConfigError,
    LoadDiscarded,
    Rejected,
    RowsRejected,
    drop_quarantine,
    fanout,
    plan,
    report,
    sink,
)
from tests.fanout.support import Leg, ids, incremental, two_sources
from tests.support.machine import fails
from tests.support.plugins import Store, numbered, raising


def test_legs_run_side_by_side(machine):
    meeting = threading.Barrier(2, timeout=60)
    a, b = (Leg(name, before=lambda batch: meeting.wait()) for name in "ab")
    done = machine.run(fanout(a.sink(), b.sink(where=lambda row: True)), numbered(1, 2))
    assert (a.ids, b.ids) == ([1, 2], [1, 2])
    assert (done.created, done.tables["items"].created, done.sinks["b"].created) == (4, 4, 2)
    assert "b.items" in str(done)


@pytest.mark.parametrize("hook", ["prepare", "send"])
def test_a_leg_that_was_down_gets_what_it_missed_of_every_package(machine, hook):
    up, down = Leg("up"), Leg("down", down=hook)
    destination = fanout(down.sink(), up.sink())
    with fails("down: ", "pending"):
        machine.pipeline(destination).run(two_sources(numbered(1, 2)))
    assert (up.ids, down.ids) == ([1, 2, 1, 2], [])
    assert machine.last_report().sinks["up"].created == 4
    up.down, down.down = "prepare", None  # it has the load, so it is not even asked
    done = machine.run(destination, None)
    assert up.ids == down.ids == [1, 2, 1, 2]
    assert (done.sinks["up"].created, done.sinks["down"].created) == (0, 4)
    assert not machine.is_pending()


def broken_ledger(machine):
    path = machine.root / "other.db"
    path.write_text("This is not a database, however long one looks at it.")
    return path, f"sqlite:///{path}"


@pytest.mark.slow
def test_a_leg_whose_ledger_is_down_holds_up_no_other(machine, duck):
    (path, url), down = broken_ledger(machine), Leg("down")
    destination = fanout(down.sink(ledger=url), duck)
    with fails("down: ", "ledger"):
        machine.run(destination, incremental(numbered(1)))
    assert (ids(duck), down.ids) == ([1], [])
    path.unlink()
    machine.run(destination, incremental(numbered(1, 2)))
    assert ids(duck) == down.ids == [1, 2]

    machine.wipe_working_dir()
    broken_ledger(machine)
    with fails("down: ", "ledger"):
        machine.run(destination, incremental(numbered(1, 2, 3)))
    assert ids(duck) == [1, 2, 3]


def test_the_cursor_comes_back_from_any_ledger_that_is_up(machine):
    up, down = Leg("up"), Leg("down")
    destination = fanout(down.sink(ledger=f"sqlite:///{machine.root}/other.db"), up.sink())
    machine.run(destination, incremental(numbered(1)))
    machine.wipe_working_dir()
    broken_ledger(machine)
    with fails("down: "):
        machine.run(destination, incremental(numbered(1, 2)))
    done = machine.last_report().sinks["up"]
    assert (up.ids, done.unchanged) == ([1, 2], 0)


@pytest.mark.slow
def test_the_cursor_comes_back_with_no_sink_among_the_legs(machine, duck):
    machine.run(fanout(duck), incremental(numbered(1)))
    machine.wipe_working_dir()
    machine.run(fanout(duck), incremental(numbered(1, 2)))
    assert ids(duck) == [1, 2]


@pytest.mark.slow
def test_after_a_wipe_while_a_leg_is_behind_a_warehouse_appends_nothing_twice(machine, duck):
    up, down = Leg("up"), Leg("down", down="send")
    destination = fanout(up.sink(), down.sink(), duck)
    with fails("down: "):
        machine.run(destination, incremental(numbered(1)))
    machine.wipe_working_dir()
    down.down = None
    machine.run(destination, incremental(numbered(1, 2)))
    assert up.ids == down.ids == ids(duck) == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(("leader", "sent"), [(None, [1, 1, 2, 1, 2, 3]), ("duckdb", [1, 2, 3])])
def test_on_an_empty_disk_a_warehouse_gets_only_what_it_lacks(machine, duck, leader, sent):
    leg = Leg("leg")
    for size in (2, 3, 4):
        rows = incremental(numbered(*range(1, size)))
        machine.run(fanout(duck, leg.sink(), cursor_from=leader), rows)
        machine.wipe()
    assert (ids(duck), leg.ids) == ([1, 2, 3], sent)


@pytest.mark.slow
def test_a_warehouse_that_has_missed_loads_catches_up(machine, duck):
    leg = Leg("leg")
    for size, legs in [(1, [duck]), (2, []), (3, [duck])]:
        machine.run(fanout(leg.sink(), *legs), incremental(numbered(*range(size))))
    assert ids(duck) == [0, 1, 2]
    for _ in range(2):
        machine.wipe()
        machine.run(fanout(duck), incremental(numbered(1), "t"), "merge", "id", table="t")
    assert ids(duck, "t") == [1]


def test_cursor_from_must_name_an_ordinary_destination(duck):
    for name in ("print", "duck"):
        with pytest.raises(ConfigError, match=f"`cursor_from` is '{name}'"):
            fanout(duck, "print", cursor_from=name)


def test_a_second_run_at_the_same_time_writes_to_no_leg(machine):
    free, busy = Leg("free"), Leg("busy")
    pipeline = machine.pipeline(fanout(free.sink(), busy.sink()))
    setup = pipeline.destination.legs(pipeline).sinks["busy"]
    with setup.open_stream() as stream, stream.locked(), fails("busy: another run"):
        pipeline.run(numbered(1), table_name="items")
    assert free.ids == []


@pytest.mark.slow
def test_legs_that_share_a_place_need_a_stream_each(machine, service):
    def leg(name, rest, **options):
        return service.sink(destination_name=name, where=lambda r: r["id"] % 2 == rest, **options)

    def run(*legs):
        machine.run(fanout(*legs), numbered(1, 2), "merge", "id")

    with fails("same target", "one alone first", error=ConfigError):
        run(leg("even", 0), leg("odd", 1, stream="odd"))
    assert service.emulator.writes == []
    run(leg("even", 0))
    with fails("same target", "its own `stream`", error=ConfigError):
        run(leg("even", 0), leg("odd", 1))
    run(leg("even", 0), leg("odd", 1, stream="odd"))
    assert sorted(service.rows("items")) == ["1", "2"]


def test_a_plugins_guard_stops_every_leg_and_the_load_waits(machine, duck):
    up, guarded = Leg("up"), Leg("guarded", down="guard")
    destination = fanout(up.sink(), guarded.sink(), duck)
    with fails("guarded: ", "every target"):
        machine.run(destination, numbered(1))
    assert up.ids == []
    with pytest.raises(Exception, match="items"):
        ids(duck)
    guarded.down = None
    machine.run(destination, None)
    assert up.ids == guarded.ids == ids(duck) == [1]


@pytest.mark.parametrize("wrong", [{"batch_size": 0}, {"fields": {"missing": "Field"}}])
def test_a_wrong_option_stops_every_leg(machine, wrong):
    up = Leg("up")
    with fails("wrong: ", error=ConfigError):
        machine.run(fanout(up.sink(), Leg("wrong").sink(**wrong)), numbered(1))
    assert up.ids == []


@pytest.mark.slow
def test_a_shrink_is_discarded_for_the_legs_that_lack_it(machine):
    store, guarded = Store(), Leg("guarded")
    lenient = sink(store, allow_shrink=True)
    destination = fanout(lenient, guarded.sink())
    machine.run(destination, numbered(*range(30)), "replace", "id")
    with fails("guarded: ", "allow_shrink", error=LoadDiscarded):
        machine.run(destination, numbered(1), "replace", "id")
    assert (len(store.rows), machine.is_pending()) == (30, False)

    for guarded.down, words in (("prepare", "pending"), (None, "allow_shrink")):
        with fails("guarded: ", words):
            machine.run(destination, numbered(1), "replace", "id")
        assert len(store.rows) == 1
    corrected = fanout(lenient, guarded.sink(allow_shrink=True))
    done = machine.run(corrected, numbered(1), "replace", "id")
    assert (done.sinks["guarded"].deleted, done.sinks["store"].deleted) == (29, 0)


def test_refused_rows_raise_once_every_leg_has_the_load(machine):
    picky, down = Leg("picky", before=raising(Rejected("too odd"))), Leg("down", down="send")
    destination = fanout(picky.sink(), down.sink())
    with fails("down: "):
        machine.run(destination, numbered(1, 2), "merge", "id")
    down.down = None
    with fails("picky: 1 refused", "too odd", error=RowsRejected):
        machine.run(destination, None)
    assert (picky.ids, down.ids, machine.is_pending()) == ([2], [1, 2], False)
    assert drop_quarantine(machine.pipeline(destination), sink="down") == 0
    assert drop_quarantine(machine.pipeline(destination), sink="picky") == 1


def test_a_plan_covers_each_leg_and_writes_nothing(machine, duck):
    a, b = Leg("a"), Leg("b", down="send")
    pipeline = machine.pipeline(fanout(a.sink(), b.sink(where=lambda row: row["id"] > 1), duck))
    planned = plan(pipeline, numbered(1, 2), table_name="items")
    assert [leg.created for leg in planned.sinks.values()] == [2, 1, 0]
    assert (planned.created, planned.sinks["duckdb"].loaded) == (3, 2)
    assert "b.items: create" in str(planned)
    assert not a.ids and not list(machine.root.glob("*.duckdb"))
    with fails("b: "):
        pipeline.run(numbered(1, 2), table_name="items")
    assert report(pipeline).loaded == 2
    planned = plan(pipeline, None)
    assert (planned.created, planned.loaded) == (1, 0)


@pytest.mark.slow
def test_progress_names_each_leg(machine, duck, capsys):
    log = LogCollector(log_period=0, logger=sys.stdout, dump_system_stats=False)
    machine.pipeline(fanout(Leg("a").sink(), duck), progress=log).run(numbered(1), table_name="t")
    printed = capsys.readouterr().out
    assert "a t rows: 1/1" in printed
    assert "duckdb t rows: 1/1" in printed
