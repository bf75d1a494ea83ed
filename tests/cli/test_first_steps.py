"""The slips that a new user makes, and the advice that each gets."""

import re
import sqlite3
from contextlib import closing

import pytest

from tests.cli.support import write
from tests.edits.support import sql, write_file
from tests.support import services

ITEMS = {"source": "items.csv", "key": "id", "to": "print"}


@pytest.fixture
def app(cli, monkeypatch):
    """A sync's entry that mirrors items.csv in the SQLite file app.db."""
    write()
    sql("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, size INTEGER)", "app.db")
    monkeypatch.setenv("DESTINATION__SQL__URL", "sqlite:///app.db")
    return ITEMS | {"to": "sql", "mode": "replace"}


def column(name, database="app.db"):
    with closing(sqlite3.connect(database)) as db:
        return [value for (value,) in db.execute(f"SELECT {name} FROM items ORDER BY id")]


def test_where_takes_null_as_sql_spells_it(cli):
    write("id,arr\n1,5\n2,\n3,7\n")
    counts = {"arr != null": 2, "arr == NULL": 1, "arr is not null": 2, "arr is NULL": 1}
    write_file({f"s{n}": ITEMS | {"options": {"where": w}} for n, w in enumerate(counts)})
    assert [one["report"]["created"] for one in cli.json("sync")["syncs"]] == [*counts.values()]


@pytest.mark.parametrize("name", ["key", "text", "to", "options.create_only", "options.private"])
def test_names_with_commas_between_them_are_told_to_be_a_list(cli, name):
    write()
    names = "print, sql" if name == "to" else "id, name"
    outer, _, inner = name.partition(".")
    write_file({"items": ITEMS | {outer: {inner: names} if inner else names}})
    assert f"[{names}]" in (error := cli.error("sync")) and "Did you mean" not in error


def test_tags_may_have_commas_between_them(cli):
    write()
    write_file({"items": ITEMS | {"tags": "daily, crm"}})
    assert cli.json("sync", "--tag", "crm")["syncs"][0]["report"]["created"] == 3


def test_the_advice_for_rejected_rows_drops_them(cli, app):
    write("id,name,size\n1,one,big\n2,two,20\n")
    write_file({"items": app})
    cli(*re.findall(r"`dlt-sinks (failed [^`]*)`", cli.error("sync"))[-1].split())
    assert cli.json("sync")["syncs"][0]["report"]["rejected"] == 0


def test_a_second_sync_to_a_table_is_told_that_it_shares_the_records(cli, app):
    write_file({"items": app})
    cli("sync")
    write("id,name,size\n1,uno,10\n", "other.csv")
    other = app | {"source": "other.csv", "mode": "merge", "options": {"table": "items"}}
    write_file({"items": app, "other": other})
    assert "both write to the same records, set `stream: other`" in cli.error("sync", "other")
    other["options"]["stream"] = "other"
    write_file({"items": app, "other": other})
    error = cli.error("sync", "other")
    assert "The sync 'items' has written" in error and "empty," not in error
    assert "`ledger`" not in error


def test_the_fields_example_has_the_column_at_fault(cli, app):
    write("id,Size (€),Remark\n1,10,x\n")
    write_file({"items": app})
    error = cli.error("sync")
    assert '{id: id, "Size (€)": size}' in error and "does not send 'Remark'" in error
    write_file({"items": app | {"options": {"fields": {"id": "id", "Size (€)": "size"}}}})
    cli("sync")
    assert column("size") == [10]


def test_an_undo_has_one_id_in_all_targets_and_shows_its_restores(cli, app):
    with services.running("notion") as notion:
        cli.configure(notion)
        write_file({"items": app | {"to": ["sql", "notion"]}})
        cli("sync")
        write("id,name,size\n1,one,10\n3,three,30\n")
        plan = cli("sync", "--dry-run").stdout
        assert "IN (?) -- [2]" in plan and "\\n" not in plan
        cli("sync")
        assert cli("undo", "--dry-run").stdout.count(": restore id='2'") == 2
        cli("undo")
        assert cli("status").stdout.count("restored") == 2
        [undo] = {one["runs"][-1]["id"] for one in cli.json("status")["pipelines"]}
        cli("undo", undo)
        assert (column("id"), len(notion.records("items"))) == ([1, 3], 2)
