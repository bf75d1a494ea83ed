"""Which rows are sent again when an edit of the columns or the query meets another event."""

import pytest

from tests.edits.support import accounts, shown, sql, write_file

slow = pytest.mark.slow
WHOLE = {"table": "accounts", "mode": "replace"}


def digest(columns, template="{{ name }}", **options):
    keys = {"query": f"select {columns} from accounts", "key": "id", "mode": "replace"}
    return keys | {"options": {"digest": True, "template": template, **options}}


def test_a_change_is_posted_although_the_template_shows_other_columns_now(feed, slack):
    for name in "abcde":
        sql(f"ALTER TABLE accounts ADD {name} DEFAULT '{name}'")
    feed("--baseline", **WHOLE, options={"template": "{{ name }} {{ a }}"})
    sql("UPDATE accounts SET name = 'changed' WHERE id = 0")
    feed(**WHOLE, options={"template": "{{ name }} {{ region }} {{ c }}"})
    assert shown(slack) == ["changed eu c"]


@slow
def test_a_shown_column_that_leaves_the_source_posts_no_baseline_row(feed, slack):
    feed("--baseline", **WHOLE, options={"template": "{{ name }} {{ region }}"})
    sql("ALTER TABLE accounts DROP region")
    feed(**WHOLE)
    assert shown(slack) == []


@slow
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (digest("id, name"), digest("id, upper(name) as name")),
        (digest("id, name, region", "{{ name }} {{ region }}"), digest("id, name")),
    ],
    ids=["other values", "a column less"],
)
@pytest.mark.parametrize(
    ("advice", "messages"), [(["--set", "allow_shrink=true"], 2), (["--baseline"], 1)]
)
def test_a_digest_stops_if_only_a_lost_ledger_knew_of_an_edit(
    feed, slack, machine, first, second, advice, messages
):
    feed(**first)
    feed(**second)
    machine.wipe()
    assert "does not know that edit" in " ".join(feed(**second, code=1).split())
    assert len(shown(slack)) == 1
    feed(*advice, **second)
    feed(**second)
    assert len(shown(slack)) == messages


@slow
def test_a_new_template_edits_appended_messages_with_no_ledger(feed, slack, machine):
    keys = {"table": "accounts", "key": "id", "mode": "append", "cursor": "at"}
    feed(**keys)
    machine.wipe()
    feed(**keys, options={"template": "Now {{ name }}"})
    assert shown(slack) == [f"Now n{n}" for n in range(4)]


@slow
def test_a_keyless_sync_that_shares_one_column_stops_no_other(cli, slack):
    accounts()
    sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, region); INSERT INTO orders VALUES (1, 'eu')")

    def entry(template, **keys):
        options = {"channel": "#alerts", "template": template}
        return {"source": "wh.db", "to": "slack", "mode": "replace", "options": options, **keys}

    regions = entry("{{ region }}", query="select distinct region from accounts")
    write_file({"regions": regions})
    cli("sync")
    write_file({"regions": regions, "orders": entry("Order {{ id }}", table="orders")})
    cli("sync")
    assert sorted(shown(slack)) == ["Order 1", "eu", "us"]


@slow
def test_a_keyless_row_does_not_take_the_record_of_one_that_had_a_null(team, machine):
    sql(
        "CREATE TABLE events (at, name, note);"
        "INSERT INTO events VALUES (10000, 'a', NULL), (20000, 'b', 'y'), (30000, 'c', 'z')"
    )
    syncs = {"events": team.entry(table="events", cursor="at", mode="append")}
    team.sync(syncs)
    machine.wipe()
    sql("UPDATE events SET note = 'x' WHERE name = 'a'")
    team.sync(syncs)
    notes = [
        (one["name"], one.get("note") or "") for one in team.service.records("events").values()
    ]
    assert sorted(notes) == [("a", ""), ("a", "x"), ("b", "y"), ("c", "z")]
