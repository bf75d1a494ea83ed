"""A plugin with `get` and no markers: each row lands once, and people's records are safe."""

import pytest
from dlt.pipeline.exceptions import PipelineStepFailed

from dlt_sinks import Fatal, Uncertain, plan, read_back, runs, sink, undo, verify
from tests.keyed.crm import KeysOnly, Mapped, WithFetch, WithIds

ANN = {"email": "ann@x.org", "name": "Ann", "plan": "free"}
BOB = {"email": "bob@x.org", "name": "Bob", "plan": "free"}
CY = {"email": "cy@x.org", "name": "Cy", "plan": "team"}


def stopped(run):
    with pytest.raises(PipelineStepFailed) as caught:
        run()
    return str(caught.value.exception)


def once(error, when=lambda change: True):
    left = [error]

    def fail(change):
        if left and when(change):
            raise left.pop()

    return fail


def test_only_a_change_costs_a_write_and_an_edit_stays(sync, crm):
    assert sync([ANN, BOB]).tables["contacts"].guarantee == "keys"
    crm.contact("ann@x.org").update(name="Ann Lee", note="called")
    assert (sync([ANN, BOB]).unchanged, crm.writes) == (2, [])
    sync([ANN | {"plan": "team"}, BOB])
    assert crm.writes == ["update"]
    assert crm.held("name", "plan", "note") == [
        ("Ann Lee", "team", "called"),
        ("Bob", "free", None),
    ]


def test_a_record_that_someone_deleted_comes_back(sync, crm):
    sync([ANN, BOB])
    crm.contacts.popitem()
    assert sync([ANN, BOB]).created == 1
    assert crm.held("name") == [("Ann",), ("Bob",)]


@pytest.mark.slow
@pytest.mark.parametrize("error", [Uncertain("timeout"), Fatal("down")])
@pytest.mark.parametrize("when", ["before_write", "after_write"])
def test_a_write_of_unknown_outcome_is_looked_up(sync, crm, error, when):
    def run(rows, op):
        setattr(crm, when, once(error, lambda change: change.op == op))
        writes = []
        if isinstance(error, Fatal):
            stopped(lambda: sync(rows))
            writes = [*crm.writes]
        sync(rows)
        assert writes + crm.writes == [op]

    run([ANN], "create")
    run([ANN | {"plan": "team"}], "update")
    sync([ANN | {"plan": "team"}, BOB])
    run([BOB], "delete")  # which shows that the record of the doubtful create counts as ours
    assert crm.held("name") == [("Bob",)]


def test_a_get_that_misses_new_records_makes_only_one(machine, crm):
    class Blind(WithIds):
        def __init__(self, crm, finds):
            super().__init__(crm)
            crm.find = finds

    find = crm.find

    def run(finds):
        return machine.run(sink(Blind(crm, finds)), [ANN, BOB, CY], "merge", "email")

    for _ in range(2):
        assert "`get` does not show it" in stopped(lambda: run(lambda key: {}))
        assert crm.held("name") == [("Ann",)]
    run(find)
    assert crm.held("name") == [("Ann",), ("Bob",), ("Cy",)]


@pytest.mark.parametrize("plugin", [WithFetch])
def test_a_record_whose_key_was_corrected_is_found_by_its_id(sync, crm):
    sync([ANN])
    crm.contact("ann@x.org")["email"] = "ann.lee@x.org"
    assert sync([ANN]).unchanged == 1
    assert crm.held("email") == [("ann.lee@x.org",)]


def test_with_an_empty_ledger_it_stops_before_it_overwrites(sync, crm, machine):
    sync([ANN, BOB], "merge")
    crm.contact("ann@x.org")["plan"] = "won"
    machine.wipe()
    error = stopped(lambda: sync([ANN, BOB, CY], "merge"))
    for part in (
        "'won' -> 'free'",
        "`ledger`",
        "write={'plan': 'if_empty'}",
        "allow_overwrite=['plan']",
    ):
        assert part in error
    assert crm.writes == []
    sync([ANN, BOB, CY], "merge", write={"plan": "if_empty"})
    assert (crm.writes, crm.contact("ann@x.org")["plan"]) == (["create"], "won")


def test_an_overwrite_that_was_allowed_can_be_undone(sync, crm):
    crm.add(**ANN | {"plan": "won"})
    sync([ANN], "merge", allow_overwrite=["plan"])
    assert crm.held("plan") == [("free",)]
    undo(sync.pipeline)
    assert crm.held("plan") == [("won",)]


def test_once_a_run_has_finished_a_row_adopts_its_record(sync, crm):
    sync([ANN], "merge")
    crm.add(**BOB | {"plan": "trial", "note": "met at a fair"})
    assert sync([BOB], "merge").updated == 1
    assert crm.held("plan", "note") == [("free", "met at a fair"), ("free", None)]


@pytest.mark.parametrize("owns", ["created", "matched"])
def test_owns_says_which_records_go(sync, crm, owns):
    crm.add(**ANN, note="hers")
    crm.add(email="dee@x.org", name="Dee")
    error = stopped(lambda: sync([ANN, BOB, CY]))
    assert all(part in error for part in ("owns='created'", "owns='matched'", "left the source"))
    sync([ANN, BOB, CY], owns=owns)
    assert crm.writes == ["create", "create"]
    report = sync([CY], owns=owns, allow_shrink=True)
    assert (report.deleted, report.released) == ((1, 1) if owns == "created" else (2, 0))
    assert crm.held("name") == [("Ann",)] * (owns == "created") + [("Cy",), ("Dee",)]
    undo(sync.pipeline)
    assert crm.held("name", "note") == [("Ann", "hers"), ("Bob", None), ("Cy", None), ("Dee", None)]


def test_a_row_that_returns_gets_back_what_people_added(sync, crm):
    sync([ANN, BOB])
    crm.contact("ann@x.org").update(name="Ann Lee", note="called")
    sync([BOB])
    assert sync([ANN | {"plan": "team"}, BOB]).restored == 1
    assert crm.held("name", "plan", "note")[0] == ("Ann Lee", "team", "called")


def test_a_row_that_returns_adopts_a_record_made_meanwhile(sync, crm):
    sync([ANN, BOB])
    sync([BOB])
    crm.add(**ANN)
    sync([ANN, BOB])
    assert crm.held("name") == [("Ann",), ("Bob",)]


def test_undo_spares_a_record_that_people_have_added_to(sync, crm):
    sync([ANN, BOB])
    sync([ANN | {"plan": "team"}, BOB | {"plan": "team"}, CY, CY | {"email": "dee@x.org"}])
    crm.contact("cy@x.org")["note"] = "called"
    crm.contact("bob@x.org")["plan"] = "won"
    assert len(undo(sync.pipeline).left) == 2
    assert crm.held("name", "plan") == [("Ann", "free"), ("Bob", "won"), ("Cy", "team")]


def test_the_services_own_spelling_is_no_edit(sync, crm):
    crm.respell = lambda fields: {n: v[:4].upper() if n == "name" else v for n, v in fields.items()}
    rows = [ANN | {"name": "Annabel"}, BOB]
    sync(rows, write={"name": "always"})
    assert verify(sync.pipeline).drift == []
    assert sync(rows, write={"name": "always"}).unchanged == 2
    crm.contact("bob@x.org")["name"] = "bob"
    assert [(one.kind, one.fields) for one in verify(sync.pipeline).drift] == [("edited", ["name"])]
    assert undo(sync.pipeline).deleted == 1
    assert crm.held("name") == [("bob",)]


def test_verify_repairs_edits_and_deletes(sync, crm):
    sync([ANN, BOB, CY])
    crm.contact("ann@x.org")["plan"] = "won"
    crm.contacts.popitem()
    found = verify(sync.pipeline, repair=True)
    assert (found.checked, sorted(one.kind for one in found.drift)) == (3, ["deleted", "edited"])
    assert crm.held("name", "plan") == [("Ann", "free"), ("Bob", "free"), ("Cy", "team")]
    assert verify(sync.pipeline).drift == []


def test_read_back_gives_peoples_fields(sync, crm):
    crm.add(email="dee@x.org")
    sync([ANN])
    crm.contact("ann@x.org")["note"] = "called"
    rows = list(read_back(sync.pipeline, "contacts"))
    assert [(row["email"], row["note"]) for row in rows] == [("ann@x.org", "called")]


def test_a_plan_writes_nothing(sync, crm):
    sync([ANN, BOB])
    rows = [ANN | {"plan": "team"}, CY]
    arguments = {"table_name": "contacts", "write_disposition": "replace", "primary_key": "email"}
    crm.writes.clear()
    found = plan(sync.pipeline, rows, **arguments)
    assert (found.created, found.updated, found.deleted, crm.writes) == (1, 1, 1, [])


@pytest.mark.parametrize("plugin", [WithIds, WithFetch])
def test_records_keep_their_owner_when_the_key_changes(sync, crm):
    rows = [row | {"code": at} for at, row in enumerate([ANN, BOB, CY])]
    sync([ANN, BOB, CY])
    crm.contact("ann@x.org")["name"] = "Ann Lee"
    ids = set(crm.contacts)
    sync(rows, key="code")
    assert (set(crm.contacts), crm.contact("ann@x.org")["name"]) == (ids, "Ann Lee")
    assert sync(rows[1:], key="code").deleted == 1


@pytest.mark.parametrize("plugin", [WithIds])
def test_a_record_stays_when_its_row_gets_another_id(sync, crm):
    options = {"key": "id", "match": "email", "fields": {name: name for name in ANN}}
    sync([ANN | {"id": 1}, BOB | {"id": 2}], **options)
    sync([ANN | {"id": 2}, BOB | {"id": 3}], **options)
    assert crm.held("name") == [("Ann",), ("Bob",)]


def test_two_rows_never_share_a_record(sync, crm):
    sync([ANN], "merge")
    report = sync([ANN, ANN | {"email": "ANN@x.org"}], "merge", on_reject="warn")
    assert (report.rejected, len(crm.contacts)) == (1, 1)


def test_an_append_is_refused(sync):
    assert "takes no append" in stopped(lambda: sync([ANN], "append"))


@pytest.mark.parametrize("plugin", [Mapped])
def test_a_plugin_that_maps_whole_rows(sync, crm, machine):
    sync([ANN, BOB])
    machine.wipe()
    sync([ANN, BOB], owns="matched")
    assert crm.writes == []
    crm.contact("bob@x.org")["note"] = "called"
    sync([ANN | {"plan": "team"}], owns="matched")
    assert (crm.writes, verify(sync.pipeline).drift) == (["update", "delete"], [])
    undo(sync.pipeline)
    assert crm.held("name", "plan", "note") == [("Ann", "free", None), ("Bob", "free", "called")]


@pytest.mark.slow
@pytest.mark.parametrize("update_only", [False, True])
def test_clear_empties_only_what_the_sync_wrote(sync, crm, update_only):
    def run(rows):
        return sync(rows, on_delete="clear", update_only=update_only, allow_shrink=True)

    crm.add(email="ann@x.org", name="Ann", note="hers")
    crm.add(email="bob@x.org")
    crm.add(email="cy@x.org")
    run([ANN, BOB, CY])
    crm.contact("bob@x.org")["plan"] = "won"
    assert run([CY]).released == 2
    cleared = [("Ann", None, "hers"), ("Cy", "team", None), (None, "won", None)]
    assert crm.held("name", "plan", "note") == cleared
    assert (run([CY]).unchanged, crm.writes) == (1, [])
    back = [("Ann", "free", "hers"), ("Bob", "won", None), ("Cy", "team", None)]
    undo(sync.pipeline)
    assert crm.held("name", "plan", "note") == back
    run([CY])
    assert crm.held("name", "plan", "note") == cleared
    run([ANN, BOB, CY])
    assert crm.held("name", "plan", "note") == back


@pytest.mark.parametrize("plugin", [WithIds])
def test_a_record_that_cannot_be_cleared_is_tried_again(sync, crm):
    sync([ANN, BOB], on_delete="clear")
    crm.required = ["name"]
    assert sync([BOB], on_delete="clear", on_reject="warn").rejected == 1
    crm.required = []
    assert sync([BOB], on_delete="clear").released == 1
    assert crm.held("email", "name") == [("ann@x.org", None), ("bob@x.org", "Bob")]


@pytest.mark.parametrize("plugin", [KeysOnly])
def test_an_unmatched_row_waits_for_its_record(sync, crm):
    def run(rows):
        return sync(rows, "merge", update_only=True)

    assert run([ANN, BOB]).unmatched == 2
    assert run([BOB | {"plan": "team"}]).unmatched == 2
    crm.add(email="bob@x.org")
    report = run([])
    assert (report.updated, report.unmatched) == (1, 1)
    assert crm.held("name", "plan") == [("Bob", "team")]


@pytest.mark.parametrize("plugin", [WithIds])
@pytest.mark.parametrize("writes", [True, False])
def test_undo_drops_the_unmatched_rows_that_its_run_brought(sync, crm, writes):
    def run(rows):
        return sync(rows, "merge", update_only=True)

    crm.add(email="cy@x.org")
    run([ANN])
    bad = [ANN, BOB, CY] if writes else [ANN, BOB]
    run(bad)
    bad_run = runs(sync.pipeline)[0]
    run([*bad, BOB | {"email": "dee@x.org"}])
    assert undo(sync.pipeline, None if writes else bad_run).left == []
    for name in ("ann", "bob", "dee"):
        crm.add(email=f"{name}@x.org")
    run([])
    assert [one for one in crm.held("email", "plan") if one[1]] == [
        *(("ann@x.org", "free"), ("dee@x.org", "free"))
    ]


@pytest.mark.parametrize("plugin", [WithIds])
@pytest.mark.parametrize("step", ["send", "read back"])
def test_a_change_of_case_is_learnt_after_a_run_that_broke_off(sync, crm, monkeypatch, step):
    crm.respell = lambda fields: fields | {n: fields[n].upper() for n in ("name", "plan")}
    sync([CY])
    find, fail = crm.find, once(Fatal("down"), lambda _: crm.writes)
    if step == "send":
        crm.after_write = fail
    else:
        monkeypatch.setattr(crm, "find", lambda key: fail(key) or find(key))
    stopped(lambda: sync([ANN, CY]))
    sync([ANN, CY])
    assert verify(sync.pipeline).drift == []
    assert sync([CY]).deleted == 1  # it is still known to be the sync's own record
