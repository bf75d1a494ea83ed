"""A column that appears in the source does not overwrite what people have typed."""

import pytest

from dlt_sinks import LoadDiscarded
from tests.edits.support import sql
from tests.support.machine import fails

slow = pytest.mark.slow


@pytest.fixture
def notes(team):
    team.sync({"accounts": team.entry()})
    return team.type_notes()


@pytest.mark.parametrize("ledger_is", ["kept", pytest.param("lost", marks=slow)])
def test_the_run_stops_and_shows_some_values(team, notes, machine, ledger_is):
    sql("ALTER TABLE accounts ADD notes DEFAULT 'imported'")
    if ledger_is == "lost":
        machine.wipe()
    error = team.stop({"accounts": team.entry()})
    for words in ("4 values", "'by hand 0' -> 'imported'", "`fields`", "`undo`"):
        assert words in error
    assert error.index("`write: {notes: if_empty}`") < error.index("`allow_overwrite: [notes]`")


@pytest.mark.parametrize(
    "options", [{"fields": {"id": "id", "name": "name"}}, {"write": {"notes": "if_empty"}}], ids=str
)
@slow
def test_the_advice_that_keeps_the_values_works(team, notes, options):
    sql("ALTER TABLE accounts ADD notes DEFAULT 'imported'")
    team.stop({"accounts": team.entry()})
    team.sync({"accounts": team.entry(options=options)})
    assert team.column("notes") == notes


@pytest.mark.parametrize("allowed", [["notes"], pytest.param(True, marks=slow)], ids=str)
def test_allowed_overwrites_can_be_undone(team, notes, allowed):
    sql("ALTER TABLE accounts ADD notes DEFAULT 'imported'")
    team.sync({"accounts": team.entry(options={"allow_overwrite": allowed})})
    assert team.column("notes") == ["imported"] * 4
    team.cli("undo")
    assert team.column("notes") == notes


def test_each_record_is_checked_at_the_columns_first_write_to_it(team, notes):
    sql("ALTER TABLE accounts ADD notes; INSERT INTO accounts VALUES (4, 'n4', 'eu', 0, 'ours')")
    sql("UPDATE accounts SET name = 'changed' WHERE id = 0")
    team.sync({"accounts": team.entry()})
    sql("UPDATE accounts SET notes = 'late' WHERE id IN (0, 4)")
    error = team.stop({"accounts": team.entry(options={"keep_days": 0})})
    assert "1 values" in error and "that is final" in error


@slow
def test_python_gets_its_advice_as_keywords(machine, service):
    machine.run(service.sink(), [{"id": 1, "name": "a"}], "merge", "id")
    service.add_field("items", "notes")
    service.edit("items", 1, notes="mine")
    with fails("allow_overwrite=['notes']", error=LoadDiscarded):
        machine.run(service.sink(), [{"id": 1, "name": "a", "notes": "x"}], "merge", "id")


@slow
@pytest.mark.parametrize("has_comment", [False, True])
def test_a_row_that_returns_with_a_new_column_spares_its_deleted_record(team, has_comment):
    """Airtable keeps a record that has a comment, and Notion keeps every page in its trash."""

    def syncs(**options):
        return {"accounts": team.entry(mode="replace", options=options)}

    team.sync(syncs())
    team.service.add_field("accounts", "notes")
    ids = {int(row["id"]): id_ for id_, row in team.service.records("accounts").items()}
    is_kept = has_comment and team.service.name == "airtable"
    if is_kept:
        team.emulator.add_comment(ids[0], "Ask me first")
    else:
        team.emulator.edit_row(ids[0], {"notes": "by hand"})
    sql("DELETE FROM accounts WHERE id < 2")
    team.sync(syncs())
    if is_kept:
        team.emulator.edit_row(ids[0], {"notes": "by hand"})
    sql(
        "ALTER TABLE accounts ADD notes;"
        "INSERT INTO accounts VALUES (0, 'n0', 'eu', 0, 'new'), (1, 'n1', 'us', 10000, 'new')"
    )
    error = team.stop(syncs())
    assert "'by hand' -> 'new'" in error
    assert "that is final" in error
    team.sync(syncs(write={"notes": "if_empty"}))
    assert team.column("notes") == ["by hand", "new", None, None]
