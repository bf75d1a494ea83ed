"""One sync that goes to several targets."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dlt_sinks.testing import Refuse
from tests.edits.support import shown, sql, write_file
from tests.support import services

slow = pytest.mark.slow


@pytest.fixture
def both(team, slack):
    """A sync to the team's service and to Slack."""
    to = {team.service.name: None, "slack": {"channel": "#alerts", "template": "{{ name }}"}}
    return {
        "accounts": team.entry(
            to=to, mode="replace", owner="Data team", options={"where": "id < 2"}
        )
    }


def test_every_command_takes_all_targets_or_one(team, slack, both):
    cli, name = team.cli, team.service.name
    team.sync(both)
    sql("UPDATE accounts SET name = 'wrong' WHERE id = 0")
    team.sync(both)
    assert (team.column("name"), shown(slack)) == (["wrong", "n1"], ["wrong", "n1"])
    assert f"accounts to {name}, owned by Data team" in cli("status").stdout
    assert [one["sink"] for one in cli.json("status", "--to", "slack")["pipelines"]] == ["slack"]
    assert {one["sink"] for one in cli.json("log", "--to", name)["changes"]} == {name}
    assert (cli.json("verify")["checked"], cli.json("verify", "--to", name)["checked"]) == (4, 2)
    assert cli.json("failed")["rows"] == [] and cli.json("replay")["rejected"] == 0
    assert "Left out: slack" in cli("undo").stderr
    assert team.column("name") == ["n0", "n1"]
    assert "does not go to 'kafka'" in cli.error("undo", "--to", "kafka")
    cli("status", "--html", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert "Data team" in page and "↶</text>" in page
    assert cli.json("retire", "accounts", "--delete")["deleted"] == 4


@slow
def test_a_target_that_is_added_or_skipped_catches_up(team, slack, both):
    both["accounts"] |= {"mode": "merge", "cursor": "at", "options": {}}
    team.sync({"accounts": team.entry(mode="merge", cursor="at")})
    team.sync(both)
    assert (team.emulator.writes, len(shown(slack))) == ([], 4)
    sql("INSERT INTO accounts VALUES (4, 'n4', 'eu', 50000), (5, 'n5', 'us', 90000)")
    team.sync(both, "--to", "slack")
    assert (len(team.column("name")), len(shown(slack))) == (4, 6)
    team.sync(both)
    assert (len(team.column("name")), len(shown(slack))) == (6, 6)


@slow
def test_a_target_that_is_down_stops_no_other(team, slack, both):
    write_file(both)
    slack.fail(Refuse(503), times=None)
    team.cli.error("sync", "--set", "max_attempts=1")
    assert team.column("name") == ["n0", "n1"]
    slack.clear_faults()
    team.sync(both)
    assert shown(slack) == ["n0", "n1"]


@slow
def test_a_target_that_leaves_its_sync_is_listed_and_retired(team, slack, both):
    team.sync(both)
    del both["accounts"]["to"][team.service.name]
    team.sync(both)
    assert "not in the file" in team.cli("status").stdout
    team.cli("retire", "accounts", "--to", team.service.name, "--delete")
    assert (team.column("name"), len(shown(slack))) == ([], 2)


@slow
def test_one_undo_takes_a_run_back_in_two_services(cli, team):
    other = "notion" if team.service.name == "airtable" else "airtable"
    with services.running(other) as second:
        cli.configure(second)
        team.sync({"accounts": team.entry(to=[team.service.name, other])})
        assert cli.json("undo", "--dry-run")["deleted"] == cli.json("undo")["deleted"] == 8
        assert (team.service.records("accounts"), second.records("accounts")) == ({}, {})


@slow
def test_a_run_for_one_target_drops_no_rows_that_another_waits_for(team, slack, both):
    both["accounts"] |= {"source": "new.csv", "mode": "append", "options": {"max_attempts": 1}}
    Path("new.csv").write_text("id,name\n1,first\n")
    write_file(both)
    slack.fail(Refuse(503), when=slack.is_write, times=None)
    team.cli.error("sync")
    slack.clear_faults()
    Path("new.csv").write_text("id,name\n2,second\n")
    assert "Leave out --to" in team.stop(both, "--to", team.service.name)
    team.sync(both)
    assert team.column("name") == shown(slack) == ["first", "second"]


@slow
def test_listings_name_the_target(team, slack, both):
    sql("UPDATE accounts SET at = 'n/a' WHERE id = 1")
    both["accounts"]["options"] = {"where": "at < 5"}
    write_file(both)
    team.cli.error("sync")
    for name in (team.service.name, "slack"):
        assert f"  {name}  accounts: id='1'" in team.cli("failed").stdout
        assert f"  {name}  accounts: create id='0'" in team.cli("log").stdout
        assert f"{name}.accounts: id='1'" in team.cli("replay", code=1).stdout


@slow
def test_an_outage_says_how_to_go_on_with_the_other_target(team, slack, both):
    team.sync(both)
    team.emulator.fail(Refuse(503), times=None)
    assert "pass --to slack" in team.cli.error("verify", "--set", "max_attempts=1")
    assert team.cli.json("verify", "--to", "slack")["checked"] == 2


@slow
def test_a_limited_run_leaves_both_targets_missing_nothing(team, slack, both):
    both["accounts"] |= {"mode": "merge", "cursor": "at", "options": {}}
    team.sync(both, "--limit", "2")
    team.sync(both, "--limit", "3", "--to", "slack")
    assert (len(team.column("name")), len(shown(slack))) == (2, 3)
    team.sync(both)
    assert team.column("name") == shown(slack) == ["n0", "n1", "n2", "n3"]


@slow
def test_a_deleted_row_is_planned_and_put_back_in_both_targets(team, monkeypatch):
    sql("CREATE TABLE accounts (id INTEGER PRIMARY KEY, name TEXT)", "app.db")
    sql("CREATE TABLE accounts (id INTEGER PRIMARY KEY, name TEXT)", "other.db")
    monkeypatch.setenv("DESTINATION__SQL__URL", "sqlite:///app.db")
    query = "select id, name from accounts"
    file = {"accounts": team.entry(query=query, mode="replace", to=[team.service.name, "sql"])}
    team.sync(file)
    sql("DELETE FROM accounts WHERE id = 3")
    assert team.sync(file)["accounts"]["deleted"] == 2
    sql("INSERT INTO accounts VALUES (3, 'n3', 'us', 0)")
    assert team.sync(file, "--dry-run")["accounts"]["restored"] == 2
    # A target that could undo, and refuses this time, stops the undo in the other too.
    assert "To go on without sql" in team.cli.error("undo", "--set", "url=sqlite:///other.db")
    assert team.column("name") == ["n0", "n1", "n2"]
    assert team.cli.json("undo")["restored"] == 2
    with closing(sqlite3.connect("app.db")) as app:
        names = [name for (name,) in app.execute("SELECT name FROM accounts ORDER BY id")]
    assert names == team.column("name") == ["n0", "n1", "n2", "n3"]


def test_an_option_for_one_run_wins_over_a_tables_own(team, slack):
    trial = slack.add_channel("trial")
    tables = {"accounts": {"options": {"channel": "#alerts", "where": "id < 1"}}}
    entry = team.entry(to="slack", tables=tables, options={"channel": "#alerts"})
    team.sync({"crm": entry}, "--set", "channel=#trial")
    assert (len(slack.messages(trial)), shown(slack)) == (1, [])


@slow
def test_a_refused_retire_keeps_the_pending_load_of_every_target(team, slack):
    sql("CREATE TABLE sizes (id INTEGER PRIMARY KEY, size); INSERT INTO sizes VALUES (1, 5)")
    to = {"slack": {"channel": "#alerts", "max_attempts": 1}, team.service.name: None}
    team.sync({"crm": team.entry(to=to, tables={"accounts": {}, "sizes": {}})})
    split = {"crm": team.entry(to=to, table="accounts"), "sizes": team.entry(takes_over="crm")}
    team.sync(split)
    sql("INSERT INTO accounts VALUES (4, 'new', 'eu', 50000)")
    slack.fail(Refuse(503), when=slack.is_write, times=None)
    team.cli.error("sync", "crm")
    slack.clear_faults()
    assert "A load is pending" in team.cli("status", "--sync", "crm").stdout
    assert "Nothing was changed" in team.cli.error("retire", "crm")
    status = team.cli("status", "--sync", "crm").stdout
    assert "A load is pending" in status and "It is retired" not in status


@slow
def test_retire_says_to_edit_the_file_only_while_the_file_would_run_the_sync(team, both):
    other = {"other": team.entry(table="accounts", to="print")}
    team.sync(both | other)
    one_target = team.cli("retire", "accounts", "--to", "slack").stdout
    assert "Take slack out of its `to` in syncs.yml" in one_target
    assert "Take it out of syncs.yml" in team.cli("retire", "other").stdout
    write_file(other)
    assert "syncs.yml" not in team.cli("retire", "accounts").stdout


def test_retire_does_not_mention_the_file_for_a_pipeline_of_run(cli):
    Path("rows.csv").write_text("id\n1\n")
    cli("run", "rows.csv", "--to", "print", "--pipeline", "rows")
    assert cli("retire", "rows").stdout.strip() == "Retired rows. Its records stay."
