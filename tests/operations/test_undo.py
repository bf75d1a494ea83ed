"""`undo`, on Notion and Airtable."""

import random
from copy import deepcopy
from datetime import date

import dlt
import pytest

from dlt_sinks import ConfigError, change_log, failed, report, runs, sink, undo, verify
from dlt_sinks.testing import Refuse
from tests.support import services
from tests.support.data import rfam
from tests.support.machine import fails

GOOD = [
    {"id": n, "name": f"name {n}", "size": n, "day": date(2024, 1, n), "ok": n % 2 == 0}
    for n in (1, 2, 3, 4)
]
BAD = [
    GOOD[0] | {"name": "wrong", "ok": True},
    GOOD[1] | {"size": None, "day": None},
    GOOD[2],
    GOOD[3] | {"id": 9},
]


def counts(done):
    return done.created, done.updated, done.deleted, done.restored


@pytest.mark.slow
def test_a_bad_run_is_taken_back_exactly(sync, service, pipeline):
    sync(GOOD, "replace")
    service.add_field("t", "notes")
    service.edit("t", 4, notes="call them")
    before = deepcopy(service.rows("t"))
    sync(BAD, "replace")
    service.emulator.reset_log()
    planned = undo(pipeline(), dry_run=True)
    assert (counts(planned), service.emulator.writes) == ((0, 2, 1, 1), [])
    assert "update id='1' (name: 'wrong' -> 'name 1', ok: 'true' -> 'false')" in str(planned)
    done = undo(pipeline())
    assert (counts(done), done.left, service.rows("t")) == ((0, 2, 1, 1), [], before)
    last, bad, _ = runs(pipeline())
    assert (last.kind, last.undoes, last.writes) == ("undo", bad.id, 4)
    assert change_log(pipeline(), 1)[0].after == {"name": "name 1", "ok": False}
    assert verify(pipeline()).drift == []
    assert counts(undo(pipeline())) == counts(sync(GOOD, "replace")) == (0, 0, 0, 0)


def test_an_undo_can_be_undone(sync, service, pipeline):
    sync(GOOD, "replace")
    sync(BAD, "replace")
    after = deepcopy(service.rows("t"))
    undo(pipeline())
    undo(pipeline(), runs(pipeline())[0])
    assert (service.rows("t"), counts(sync(BAD, "replace"))) == (after, (0, 0, 0, 0))


def test_what_people_have_edited_since_is_left_and_listed(sync, service, pipeline, cells):
    sync(GOOD, "replace")
    service.add_field("t", "notes")
    sync([*BAD, GOOD[0] | {"id": 8}], "replace")
    service.edit("t", 1, name="theirs")
    service.edit("t", 9, notes="a real lead")
    service.edit("t", 8, size=80)
    service.delete("t", 2)
    left = {(one.key["id"], one.field): one.reason for one in undo(pipeline()).left}
    assert left == {
        ("1", "name"): "it has been edited since, to 'theirs'",
        ("2", None): "it has been deleted since",
        ("8", None): "'size' has been edited since",
        ("9", None): "someone has added to it since",
    }
    sync(GOOD)
    assert cells("id", "name", "ok")[:2] == [("1", "theirs", None), ("2", "name 2", True)]


def test_a_persons_value_that_the_run_overwrote_comes_back_and_stays(
    sync, service, pipeline, cells
):
    sync(GOOD[:1])
    service.edit("t", 1, name="theirs")
    sync(BAD[:1])
    undo(pipeline())
    sync(GOOD[:1])
    assert cells("name") == [("theirs",)]


@pytest.mark.slow
def test_an_earlier_run_is_undone_around_a_later_one(sync, pipeline, cells):
    sync(GOOD[:1])
    sync([GOOD[0] | {"name": "wrong", "size": 0}])
    sync([GOOD[0] | {"name": "wrong", "size": 50}])
    assert [one.field for one in undo(pipeline(), runs(pipeline())[1].id).left] == ["size"]
    assert cells("name", "size") == [("name 1", 50)]
    sync([GOOD[0] | {"name": "wrong", "size": 50}])
    assert cells("name", "size") == [("wrong", 50)]


@pytest.mark.slow
@pytest.mark.parametrize("disposition", ["merge", "append"])
def test_the_corrected_source_arrives_though_its_cursor_has_passed(
    machine, service, cells, disposition
):
    def run(rows):
        resource = dlt.resource(rows, name="t", primary_key="id", write_disposition=disposition)
        resource.apply_hints(incremental=dlt.sources.incremental("at"))
        machine.pipeline(service.sink()).run(resource)

    first = {"id": 1, "name": "a", "at": 1}
    run([first])
    run([first, {"id": 2, "name": "wrong", "at": 2}, {"id": 3, "name": "junk", "at": 3}])
    undo(machine.pipeline(service.sink()))
    run([first, {"id": 2, "name": "b", "at": 2}])
    assert cells("name") == [("a",), ("b",)]


def test_no_row_of_a_broken_off_run_is_written_later(sync, service, pipeline, cells):
    sync(GOOD[:1])
    service.emulator.fail(Refuse(503), when=lambda request: request.is_write, skip=1, times=None)
    bad = [BAD[0], *GOOD[1:3], GOOD[3] | {"size": 2**62}]
    with fails():
        sync(bad, batch_size=1, concurrency=1, max_attempts=1)
    service.emulator.clear_faults()
    assert (counts(undo(pipeline())), failed(pipeline())) == ((0, 1, 0, 0), [])
    assert counts(sync(GOOD[:1])) == (0, 0, 0, 0)
    assert cells("name") == [("name 1",)]


@pytest.mark.slow
def test_a_run_is_undone_with_the_broken_off_one_that_it_finished(sync, service, pipeline, cells):
    sync(GOOD[:1])
    service.emulator.fail(Refuse(503), when=lambda request: request.is_write, skip=1, times=None)
    with fails():
        sync(BAD, batch_size=1, concurrency=1, max_attempts=1)
    service.emulator.clear_faults()
    sync(BAD)
    undo(pipeline())
    assert cells("name") == [("name 1",)]


@pytest.mark.slow
@pytest.mark.parametrize("update_only", [False, True])
def test_an_adopted_record_is_peoples_again(sync, service, pipeline, update_only):
    service.add_table("t", id="text", tier="text", score="number")
    record = service.add("t", id="1", name="Acme", tier="theirs")
    rows = [{"id": 1, "tier": "wrong", "score": 3}]
    sync(rows, update_only=update_only, allow_overwrite="tier")
    assert service.emulator.writes
    undo(pipeline(update_only=update_only))
    held = service.records("t")[record]
    assert [held.get(name) or None for name in ("tier", "score", "_sync_key")] == [
        "theirs",
        None,
        None,
    ]
    sync(rows, update_only=update_only)
    assert service.records("t")[record]["score"] == 3


@pytest.mark.slow
def test_links_lead_to_the_records_that_came_back(machine, service):
    def run(teams, people):
        pipeline = machine.pipeline(service.sink(links={"team": "teams"}))
        hints = {"primary_key": "id", "write_disposition": "replace"}
        teams = dlt.resource([{"id": one} for one in teams], name="teams", **hints)
        people = [{"id": id_, "team": team} for id_, team in people.items()]
        pipeline.run([teams, dlt.resource(people, name="people", **hints)])
        return pipeline

    good = "ab", {"x": "a", "y": "b", "z": "b"}
    run(*good)
    done = undo(run("ac", {"x": "c", "y": "b", "w": "c"}))
    assert (done.left, sorted(service.rows("teams"))) == ([], ["a", "b"])
    assert service.links("people", "team", "teams") == {"x": ["a"], "y": ["b"], "z": ["b"]}
    assert counts(report(run(*good))) == (0, 0, 0, 0)


@pytest.mark.slow
def test_notions_body_icon_and_range_come_back(machine, notion):
    site = services.Notion(notion)
    options = {"body": "text", "icon": "icon", "date_ranges": {"start": "end"}}
    good = {
        "id": 1,
        "text": "# Good",
        "icon": "🙂",
        "start": date(2024, 1, 1),
        "end": date(2024, 1, 5),
    }
    machine.run(site.sink(**options), [good], "merge", "id")
    page, before = site.id_of("items", 1), deepcopy(site.rows("items"))
    bad = good | {"text": "bad", "icon": "💥", "end": date(2025, 1, 1)}
    machine.run(site.sink(**options), [bad], "merge", "id")
    assert undo(machine.pipeline(site.sink(**options))).left == []
    assert (site.rows("items"), notion.decorations(page)["icon"]) == (before, "🙂")
    assert "Good" in notion.body(page)[0]
    assert machine.run(site.sink(**options), [good], "merge", "id").unchanged == 1


@pytest.mark.slow
def test_a_body_that_the_log_has_forgotten_is_listed_and_set_by_the_next_run(machine, notion):
    site = services.Notion(notion)
    machine.run(site.sink(body="text", keep_days=0), [{"id": 1, "text": "good"}], "merge", "id")
    machine.run(site.sink(body="text"), [{"id": 1, "text": "bad"}], "merge", "id")
    [left] = undo(machine.pipeline(site.sink(body="text"))).left
    assert (left.field, "not known" in left.reason) == ("text", True)
    machine.run(site.sink(body="text"), [{"id": 1, "text": "good"}], "merge", "id")
    assert "good" in notion.body(site.id_of("items", 1))[0]


def test_a_refused_write_is_listed_and_never_quarantined(sync, service, pipeline):
    sync(GOOD[:1])
    sync(BAD[:1])
    status = {"notion": 400, "airtable": 422}[service.name]
    service.emulator.fail(Refuse(status, message="not today"), when=lambda r: r.is_write)
    done = undo(pipeline())
    assert (done.rejected, "not today" in done.left[0].reason, failed(pipeline())) == (1, True, [])
    assert undo(pipeline()).updated == 1


@pytest.mark.parametrize("name", ["print", "slack", "kafka"])
def test_a_sink_that_cannot_undo_says_so(machine, name):
    own = {
        "slack": {"token": "xoxb-1", "channel": "C1"},
        "kafka": {"bootstrap_servers": "127.0.0.1:1"},
    }
    with pytest.raises(ConfigError, match=f"{name}: this sink cannot .*undo.* Nothing was written"):
        undo(machine.pipeline(sink(name, **own.get(name, {}))))


def test_what_cannot_be_undone_is_named(sync, service, pipeline):
    with pytest.raises(ConfigError, match="no run that wrote"):
        undo(pipeline())
    sync(GOOD, keep_days=0)
    with pytest.raises(ConfigError, match="keep_days"):
        undo(pipeline())
    sync(BAD)
    with pytest.raises(ConfigError, match="no run 'x'"):
        undo(pipeline(), "x")
    other = type(service)(service.emulator)
    with pytest.raises(ConfigError, match="another target"):
        undo(pipeline(**other.options))
    assert undo(pipeline()).updated == 2


def _undo(machine, name, options):
    undo(machine.pipeline(sink(name, **options)))


@pytest.mark.slow
def test_a_bad_run_on_rfam_is_undone_exactly_through_20_kills(machine, service, sync, pipeline):
    good, choose, emulator = rfam("families"), random.Random(0), service.emulator
    sync(good, "replace")
    before = deepcopy(service.rows("t"))
    bad = [row | {"description": "wrong", "length": 0} for row in good[:100]]
    bad += [row | {"description": None} for row in good[100:200]] + good[300:]
    sync(bad + [row | {"id": f"XX{n}"} for n, row in enumerate(good[:100])], "replace")
    most = {"notion": 15, "airtable": 1}[service.name]
    for _ in range(20):
        emulator.reset_log()
        process = machine.spawn(
            _undo, service.name, service.options | {"concurrency": most // 4 + 1}
        )
        moment, due = choose.choice(["before", "after"]), choose.randint(1, most + 1)

        def kill(request, now, process=process, moment=moment, due=due):
            if now == moment and request.is_write and len(emulator.writes) >= due:
                process.kill()

        emulator.on_request = kill
        process.join()
        assert process.exitcode == -9
    emulator.on_request = None
    assert (undo(pipeline()).left, len(service.records("t"))) == ([], len(good))
    assert service.rows("t") == before
    undos = {one.id for one in runs(pipeline()) if one.kind == "undo"}
    assert sum(one.run in undos for one in change_log(pipeline())) == 400
    assert counts(sync(good, "replace")) == (0, 0, 0, 0)


def test_after_a_run_that_wrote_nothing_the_run_must_be_named(sync, pipeline, cells):
    sync(GOOD[:1])
    with fails():
        sync([GOOD[0] | {"size": 2**62}])
    with pytest.raises(ConfigError, match="name the run") as error:
        undo(pipeline())
    bad, good = runs(pipeline())
    assert bad.id in str(error.value) and good.id in str(error.value)
    undo(pipeline(), bad)
    assert (cells("size"), failed(pipeline())) == ([(1,)], [])


@pytest.mark.slow
def test_a_field_that_is_no_longer_sent_is_listed_and_its_advice_works(
    sync, service, pipeline, cells
):
    right = {"id": "id", "name": "name"}
    sync(GOOD[:1], fields=right)
    service.add_field("t", "notes")
    service.edit("t", 1, notes="theirs")
    sync(BAD[:1], fields=(wrong := right | {"day": "notes"}))
    [left] = undo(pipeline(fields=right)).left
    assert (left.field, "those that the run had" in left.reason) == ("notes", True)
    assert undo(pipeline(fields=wrong)).left == []
    assert cells("name", "notes") == [("name 1", "theirs")]


@pytest.mark.slow
def test_a_delete_that_later_runs_have_overtaken_is_listed(sync, pipeline, cells):
    for rows in (GOOD[:2], GOOD[:1], [GOOD[0], GOOD[1] | {"size": 99}], GOOD[:1]):
        sync(rows, "replace")
    [left] = undo(pipeline(), runs(pipeline())[2]).left
    assert "deleted again" in left.reason
    sync(GOOD[:2], "replace")
    assert cells("size") == [(1,), (2,)]


@pytest.mark.slow
def test_a_restored_record_that_people_have_worked_on_stays(sync, service, pipeline, cells):
    for rows in (GOOD, GOOD[:1], GOOD):
        sync(rows, "replace")
    service.add_field("t", "notes")
    service.edit("t", 2, name="theirs")
    service.edit("t", 3, notes="call")
    assert sorted(one.key["id"] for one in undo(pipeline()).left) == ["2", "3"]
    assert cells("id") == [("1",), ("2",), ("3",)]


def test_a_repeat_leaves_what_people_did_after_the_undo(sync, service, pipeline, cells):
    sync(GOOD, "replace")
    sync(BAD, "replace")
    undo(pipeline())
    service.edit("t", 1, name="wrong")
    service.delete("t", 4)
    assert counts(undo(pipeline())) == (0, 0, 0, 0)
    assert cells("id", "name") == [("1", "wrong"), ("2", "name 2"), ("3", "name 3")]


@pytest.mark.slow
def test_peoples_links_are_kept_and_put_back(machine, service):
    def run(team, note="a"):
        pipeline = machine.pipeline(service.sink(links={"team": "teams"}))
        hints = {"primary_key": "id", "write_disposition": "replace"}
        teams = dlt.resource([{"id": one} for one in "abc"], name="teams", **hints)
        people = [{"id": one, "team": team, "note": note} for one in "xy"]
        pipeline.run([teams, dlt.resource(people, name="people", **hints)])
        return pipeline

    run("a")
    service.edit("people", "x", team=[service.id_of("teams", "c")])
    pipeline = run("b")
    service.edit("people", "y", team=[])
    assert [one.key for one in undo(pipeline).left] == [{"id": "y"}]
    assert service.links("people", "team", "teams") == {"x": ["c"], "y": []}
    run("a", note="b")
    assert service.links("people", "team", "teams")["x"] == ["c"]


@pytest.mark.parametrize("side", ["items", "owners"])
def test_an_airtable_record_that_someone_has_linked_stays(machine, side):
    """A link shows at both ends, whichever table has the field that the person made."""
    with services.running("airtable") as site:
        site.add_table("owners", name="text")
        owner = site.emulator.add_row(site.base, "owners", {"name": "Ada"})
        machine.run(site.sink(), [{"id": 1}, {"id": 2}], "merge", "id")
        ends = {"items": site.id_of("items", 1), "owners": owner}
        [other] = ends.keys() - {side}
        options = {"linkedTableId": site.emulator.tables(site.base)[other]}
        site.emulator.add_field(
            site.base, side, "mine", {"type": "multipleRecordLinks", "options": options}
        )
        site.emulator.edit_row(ends[side], {"mine": [ends[other]]})
        [left] = undo(machine.pipeline(site.sink())).left
        assert (left.key, left.reason) == ({"id": "1"}, "someone has added to it since")
        assert list(site.rows("items")) == ["1"]


def test_a_page_that_someone_has_written_in_stays(machine, notion):
    site = services.Notion(notion)
    machine.run(
        site.sink(body="text"), [{"id": n, "text": "bad"} for n in (1, 2, 3)], "merge", "id"
    )
    notion.add_block(site.id_of("items", 1), "theirs")
    notion.edit_block(notion.blocks(site.id_of("items", 2))[0]["id"], "theirs")
    assert len(undo(machine.pipeline(site.sink(body="text"))).left) == 2
    assert sorted(site.rows("items")) == ["1", "2"]


@pytest.mark.slow
@pytest.mark.parametrize("event", ["undo", "new option"])
def test_rows_with_no_key_and_a_position_of_their_own_are_not_read_twice(machine, service, event):
    @dlt.resource
    def t(count):
        state = dlt.current.resource_state()
        yield [{"n": n} for n in range(state.get("at", 0), count)]
        state["at"] = count

    for count in (2, 3):
        machine.pipeline(service.sink()).run(t(count))
    if event == "undo":
        undo(machine.pipeline(service.sink()))
    machine.pipeline(service.sink(**{} if event == "undo" else {"where": "n < 9"})).run(t(4))
    held = sorted(int(one["n"]) for one in service.records("t").values())
    assert held == ([0, 1, 3] if event == "undo" else [0, 1, 2, 3])


def test_undo_warns_that_another_machine_may_have_deleted_records(sync, pipeline, machine, caplog):
    sync(GOOD, "replace")
    sync([GOOD[0] | {"size": 9}, *GOOD[1:]], "replace")
    undo(pipeline(), dry_run=True)
    assert "the target lacks" not in caplog.text
    with machine.ledger_rolled_back():
        sync([GOOD[0] | {"size": 9}, GOOD[1], GOOD[2]], "replace")
    machine.wipe_working_dir()
    pipeline().sync_destination()
    undo(pipeline(), dry_run=True)
    assert "the target lacks 1 of the records in this ledger" in caplog.text
