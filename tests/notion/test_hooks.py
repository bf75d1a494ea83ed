"""Links, reading back, estimates and checks, through the hooks as the core calls them."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import pytest

import dlt_sinks_notion as hooks
from dlt_sinks import Change, Column, ConfigError, Fatal, Table, Work
from dlt_sinks.testing import Refuse, Reply, Response
from dlt_sinks.values import digest
from dlt_sinks_notion.values import WRITABLE
from tests.notion.support import is_query, unmarked
from tests.notion.test_values import ACCEPTED, numbered

NAME, TEXT = Column("name", "name", "text"), Column("text", "text", "text")


class Sink:
    """One connection, with no pacing, retries or ledger."""

    def __init__(self, client, options):
        self.client = client
        self.options = options

    def prepare(self, name, *columns, **options):
        table = Table(
            name=name,
            stream="s",
            disposition="merge",
            columns=columns,
            key=("id",),
            options=replace(self.options, **options),
        )
        return hooks.prepare(self.client, table, None)

    def ready(self, name, *columns, **options):
        return hooks.provision(self.client, self.prepare(name, *columns, **options))

    def send(self, target, row, page=None):
        change = Change(
            op="update" if page else "create",
            key={"id": 1},
            payload=hooks.map_row(row, target),
            idempotency_key="1",
            delivery_id="1",
            remote_id=page,
            sync_key="key",
            sync_hash="hash",
        )
        batch = OneChange([change])
        hooks.send(batch, self.client, target)
        return batch.page


class OneChange(list):
    def started(self, change, remote_id):
        pass

    def confirm(self, change, remote_id):
        self.page = remote_id


@pytest.fixture
def sink(site, notion):
    options = hooks.NotionOptions(token=notion.token, target=site.page)
    requests = SimpleNamespace(read=lambda call: call(), write=lambda call: call())
    with hooks.connect(options, notion.url, 10, requests) as client:
        yield Sink(client, options)


def link(name, target):
    return Column(name, name, None, link=hooks.address(target))


def cells(notion, target, page):
    return unmarked(notion.pages(target.source.database_id)[page])


def relation_to(notion, database):
    return {"relation": {"data_source_id": notion.data_source(database), "single_property": {}}}


# Links


def test_links_become_relations_when_the_table_is_prepared_again(sink, notion):
    clans, families = sink.ready("clans", NAME), sink.ready("families", NAME)
    clan, first = sink.send(clans, {"name": "C"}), sink.send(families, {"name": "F"})
    columns = NAME, link("clan", clans), link("title", families)
    assert hooks.new_fields(sink.prepare("families", *columns)) == ["clan", "Title"]
    linked = sink.ready("families", *columns)
    assert hooks.address(linked) == hooks.address(families)
    page = sink.send(linked, {"name": "G", "clan": [clan], "title": [first]})
    assert cells(notion, linked, page) == {"name": "G", "clan": [clan], "Title": [first]}
    sink.send(linked, {"clan": None, "title": [page, first]}, page)
    assert cells(notion, linked, page) == {"name": "G", "clan": [], "Title": [page, first]}
    notion.reset_log()
    sink.ready("families", *columns)
    assert notion.writes == []


def test_a_new_database_is_made_with_its_relations_and_no_link_is_its_title(sink, notion):
    target = sink.ready("families", link("Title", sink.ready("clans", NAME)))
    assert unmarked(notion.properties(target.source.database_id)) == {
        "Name": "title",
        "Title": "relation",
    }


def test_a_database_made_in_this_run_is_found_before_its_page_lists_it(sink, notion):
    made = sink.ready("clans", NAME)
    nothing = Reply(Response(200, {"results": [], "has_more": False}))
    notion.fail(nothing, when=lambda request: request.path.endswith("/children"))
    assert hooks.address(sink.prepare("clans", NAME)) == hooks.address(made)


@pytest.mark.parametrize("words", ["is of type rich_text", "relates to another database"])
def test_a_property_that_cannot_hold_the_link_is_named(sink, notion, words):
    other = notion.add_database("Other", {"Name": "title"})
    notion.add_property(
        other, "Clan", "rich_text" if "type" in words else relation_to(notion, other)
    )
    with pytest.raises(ConfigError, match=f"'clan'.*'Clan' {words}.*`fields`"):
        sink.prepare("families", link("clan", sink.ready("clans", NAME)), target=other)


@pytest.mark.parametrize("row", [{}, {"parent": []}])
def test_a_partial_row_touches_neither_title_nor_body(sink, notion, row):
    target = sink.ready("docs", NAME, TEXT, link("parent", sink.ready("docs", NAME)), body="text")
    page = sink.send(target, {"name": "Guide", "text": "a"})
    notion.reset_log()
    sink.send(target, row, page)
    [request] = notion.requests
    assert set(request.body["properties"]) == {*row, "_sync_key", "_sync_hash"}
    assert (cells(notion, target, page)["name"], notion.body(page)) == ("Guide", ["paragraph: a"])


def test_a_table_with_no_columns_can_be_looked_up(sink):
    absent = sink.prepare("docs", body="text")
    assert (hooks.address(absent), list(hooks.find(sink.client, absent, ["key"], False))) == (
        None,
        [],
    )
    page = sink.send(sink.ready("docs", NAME, TEXT, body="text"), {"name": "Guide", "text": "a"})
    [record] = hooks.find(sink.client, sink.prepare("docs", body="text"), ["key"], False)
    assert (record.remote_id, record.sync_hash, record.row) == (page, "hash", None)


# Reading back


@pytest.fixture
def every_type(sink, site, notion):
    database = site.existing({kind: kind for kind in WRITABLE - {"relation"}})
    notion.add_property(database, "relation", relation_to(notion, database))
    notion.add_property(database, "select", {"select": {"options": [{"name": "Known"}]}})
    columns = [Column(f"a_{kind}", kind, "json") for kind in WRITABLE]
    return sink.ready("things", *columns, TEXT, target=database, body="text")


def seen(row, target):
    return digest(hooks.visible(hooks.map_row(row, target), target))


def test_nothing_that_notion_normalises_looks_like_an_edit(sink, site, notion, every_type):
    users = [notion.add_user() for _ in range(100)]
    pages = [notion.add_row(site.database, {}) for _ in range(100)]
    rows = [{kind: value} for kind, value, _ in numbered(ACCEPTED).values()]
    rows += [{"people": users[:n], "relation": pages[:n]} for n in (1, 25, 26, 100)]
    rows += [dict.fromkeys(WRITABLE, blank) for blank in (None, "")]
    rows += [{"status": "not started", "text": "# Body"}, {"number": 1e21}, {"number": 1e-7}]
    rows += [{"multi_select": ["A", "B"]}, {"date": ["2024-03-05 10:00:30", "2024-03-06 11:00"]}]
    sent = {sink.send(every_type, row): row for row in rows}
    records = list(hooks.scan(sink.client, every_type, "key", values=True))
    assert len(records) == len(sent)
    for record in records:
        assert seen(record.row, every_type) == seen(sent[record.remote_id], every_type)
        assert (
            next(hooks.fetch(sink.client, every_type, [record.remote_id], True, False)).row
            == record.row
        )


def test_an_edit_to_any_type_shows_and_reads_as_a_plain_value(sink, site, notion, every_type):
    edits = {
        **dict.fromkeys(("title", "rich_text", "select", "url", "email", "phone_number"), "x"),
        "number": 0,
        "checkbox": True,
        "status": "Done",
        "multi_select": ["x"],
        "date": date(2024, 3, 5),
        "people": [notion.add_user() for _ in range(26)],
        "relation": [notion.add_row(site.database, {}) for _ in range(26)],
        "files": ["https://files.invalid/a"],
        "place": {"lat": 0, "lon": 0},
    }
    assert set(edits) == WRITABLE
    row = {kind: edits[kind][:25] for kind in ("people", "relation")}
    for kind, value in edits.items():
        page = sink.send(every_type, row)
        notion.edit_row(page, {kind: value})
        read = next(hooks.fetch(sink.client, every_type, [page], True, False)).row
        assert (read[kind], set(read)) == (value, WRITABLE)
        assert seen(read, every_type) != seen(row, every_type), kind


def test_a_title_that_repeats_a_property_is_no_edit(sink, site):
    database = site.existing({"Task": "title", "name": "number"})
    target = sink.ready("things", NAME, target=database)
    row = {"name": "1,234.50"}
    read = next(hooks.fetch(sink.client, target, [sink.send(target, row)], True, False)).row
    assert (read, seen(read, target)) == ({"name": 1234.5}, seen(row, target))


# Plans and checks


def test_new_fields_are_those_that_provision_makes(sink, notion):
    planned = sink.prepare("docs", NAME, TEXT, Column("n", "N", "bigint"), body="text")
    made = hooks.provision(sink.client, planned)
    assert set(hooks.new_fields(planned)) == set(notion.properties(made.source.database_id))
    assert hooks.new_fields(made) == []


@pytest.mark.parametrize("body", [None, "text"])
def test_the_estimate_is_what_small_changes_cost(sink, notion, body):
    target = sink.ready("docs", TEXT, body=body)
    notion.reset_log()
    sink.send(target, {"text": "b"}, sink.send(target, {"text": "a"}))
    work = Work(table=target.table, target=target, creates=1, updates=1, deletes=0)
    assert hooks.estimate(work) == len(notion.requests)
    assert hooks.estimate(replace(work, deletes=3)) == len(notion.requests) + 3


def test_a_check_writes_nothing_and_says_what_it_cannot_know(sink, notion):
    targets = [sink.ready("old", NAME, body="txet"), sink.prepare("new", NAME, body="txet")]
    notion.reset_log()
    for target in targets:
        misspelt, untested = hooks.check(sink.client, target)
        assert "no column 'txet'" in misspelt
        assert "Insert content" in untested
    assert notion.writes == []


def test_each_failed_check_says_what_to_do(sink, site, notion):
    clans = sink.ready("clans", NAME)
    families = sink.ready("families", link("clan", clans))
    notion.unshare(clans.source.database_id)
    with pytest.raises(Fatal, match=r"'clan' relates .* Connections"):
        hooks.check(sink.client, families)
    for status, words in ((403, "capabilities"), (404, "Connections")):
        notion.fail(Refuse(status), when=is_query)
        with pytest.raises(Fatal, match=words):
            hooks.check(sink.client, families)
    notion.trash(site.page)
    with pytest.raises(Fatal, match="Restore it"):
        hooks.check(sink.client, sink.prepare("new", NAME))
